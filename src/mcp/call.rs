//! One tool call, which runs on a blocking thread.

use std::path::Path;
use std::time::{Duration, Instant};

use rmcp::RoleServer;
use rmcp::model::ProgressNotificationParam;
use rmcp::service::RequestContext;

use super::host::HostScope;
use crate::client::{EventStream, JobClient};
use crate::error::Result;
use crate::job::Job;
use crate::{render, text};

pub struct ToolCallContext {
    pub scope: HostScope,
    pub request: RequestContext<RoleServer>,
    pub started_at: Instant,
    /// After this long, a call returns its job as running.
    pub timeout: Duration,
}

impl ToolCallContext {
    pub fn open_client(&self, directory: Option<&Path>) -> Result<JobClient> {
        JobClient::open(self.scope.resolve_context(directory)?, text::print_diagnostic)
    }

    pub fn is_cancelled(&self) -> bool {
        self.request.ct.is_cancelled()
    }

    /// Reports progress until the job finishes, the call is cancelled, or the timeout passes.
    pub fn watch_job(&self, events: EventStream) -> Result<Job> {
        let mut reported_line = String::new();
        events.watch_job(|job| {
            if self.is_cancelled() || self.started_at.elapsed() >= self.timeout {
                return false;
            }
            let line = render::job::render_progress_line(job);
            if line != reported_line {
                self.report_progress(&line);
                reported_line = line;
            }
            true
        })
    }

    fn report_progress(&self, line: &str) {
        let Some(token) = self.request.meta.get_progress_token() else { return };
        let progress =
            ProgressNotificationParam::new(token, self.started_at.elapsed().as_secs_f64()).with_message(line);
        // A client that no longer listens is no reason to stop waiting.
        let _ = tokio::runtime::Handle::current().block_on(self.request.peer.notify_progress(progress));
    }
}
