//! A Kimi that has set up its session and waits in its `UserPromptSubmit` hook, whose response will carry the prompt.
//!
//! It was started with a placeholder prompt, which it would send if the hook timed out. So it is stopped with SIGSTOP
//! while it waits, and is continued only with a response.

use std::num::NonZeroU16;
use std::path::PathBuf;
use std::time::{Duration, SystemTime};

use tokio::task::spawn_blocking;

use super::file_view::FileView;
use super::launched_process::LaunchedProcess;
use crate::job::LaunchSpec;
use crate::kimi::hook_event::HookEvent;
use crate::kimi::loaded_files::get_local_config_path;
use crate::kimi::login;
use crate::kimi::session_files::{HiddenSession, remove_session_lock};
use crate::process::{ManagedProcess, ProcessEvent, ProcessRequest};

/// With the longest wait for a request permit, this stays below the timeout of the hook's client.
const MAX_AGE: Duration = Duration::from_secs(210);
/// Kimi's last writes trail its hook, and it must not be stopped while it has a lock.
const SETTLE_DURATION: Duration = Duration::from_millis(250);
const LOAD_TIMEOUT: Duration = Duration::from_secs(10);
const AGE_CHECK_INTERVAL: Duration = Duration::from_secs(1);

#[derive(PartialEq)]
pub enum WaitEnd {
    Expired,
    /// Kimi has exited, or did something else than run the hook.
    Failed,
}

#[derive(Clone, Copy, PartialEq)]
pub enum SessionOrigin {
    /// It is hidden from Kimi's list while it is empty, and removed if it is never used.
    New,
    /// A command of the job runs while Kimi loads.
    Resumed,
}

pub struct WaitingKimi {
    process: ManagedProcess,
    index: NonZeroU16,
    view: FileView,
    /// Kimi has read these, or would have if they existed.
    watched_paths: Vec<PathBuf>,
    source_fingerprint: String,
    kimi_home: PathBuf,
    session_origin: SessionOrigin,
    /// Wall clock time, which includes the time for which the machine sleeps.
    start_time: SystemTime,
    /// Known once the hook waits.
    session_id: Option<String>,
    hidden_session: Option<HiddenSession>,
}

impl WaitingKimi {
    pub fn new(
        LaunchedProcess { mut process, index }: LaunchedProcess,
        launch: &LaunchSpec,
        view: FileView,
        session_origin: SessionOrigin,
    ) -> Self {
        process.send_input(String::new());
        let config_path = get_local_config_path(launch.workspace.get_visible_root());
        // A command could create the file for as long as Kimi loads, which only its nearest directory would show.
        let parent = config_path.ancestors().skip(1).find(|path| view.mounts.to_host_path(path).is_dir());
        let parent = parent.filter(|_| session_origin == SessionOrigin::Resumed).map(PathBuf::from);
        let watched_paths: Vec<_> = parent.into_iter().chain([config_path]).collect();
        Self {
            process,
            index,
            source_fingerprint: view.fingerprint_sources(launch, &watched_paths),
            view,
            watched_paths,
            kimi_home: launch.directories.kimi_home.clone(),
            session_origin,
            start_time: SystemTime::now(),
            session_id: None,
            hidden_session: None,
        }
    }

    fn is_expired(&self) -> bool {
        self.start_time.elapsed().ok().is_none_or(|age| age >= MAX_AGE)
    }

    /// Cancel-safe. Returns false if the hook will not come.
    async fn wait_for_hook(&mut self) -> bool {
        while self.session_id.is_none() {
            match self.process.buffer_next_event().await {
                ProcessEvent::Stdout(_) | ProcessEvent::Stderr(_) => {}
                ProcessEvent::Request(ProcessRequest::Hook { payload }, _)
                    if let Ok(HookEvent::UserPromptSubmit { session_id }) = serde_json::from_str(payload) =>
                {
                    self.session_id = Some(session_id)
                }
                ProcessEvent::Request(..) | ProcessEvent::Exited(_) => return false,
            }
        }
        true
    }

    fn hide_new_session(&mut self) {
        let session_id = self.session_id.as_ref().filter(|_| self.session_origin == SessionOrigin::New);
        if let (Some(session_id), None) = (session_id, &self.hidden_session) {
            self.hidden_session = HiddenSession::hide(&self.kimi_home, session_id);
        }
    }

    /// Cancel-safe. Returns once this Kimi can no longer be used.
    pub async fn keep_waiting(&mut self) -> WaitEnd {
        if !self.wait_for_hook().await {
            return WaitEnd::Failed;
        }
        tokio::time::sleep(SETTLE_DURATION).await;
        let kimi_home = self.kimi_home.clone();
        let _ = spawn_blocking(move || login::wait_for_token_refresh(&kimi_home)).await;
        self.process.set_paused(true);
        self.hide_new_session();
        while self.process.is_awaiting_response() && !self.is_expired() {
            tokio::time::sleep(AGE_CHECK_INTERVAL).await;
        }
        if self.is_expired() { WaitEnd::Expired } else { WaitEnd::Failed }
    }

    /// Continues the process, or discards it if a new one with `view` would differ. No event of it has been consumed.
    pub async fn activate(self, launch: &LaunchSpec, view: &FileView) -> Option<LaunchedProcess> {
        let is_current =
            self.view == *view && self.source_fingerprint == view.fingerprint_sources(launch, &self.watched_paths);
        let is_intact =
            if self.session_id.is_some() { self.process.is_awaiting_response() } else { self.process.is_alive() };
        if is_intact
            && is_current
            && !self.is_expired()
            && self.hidden_session.as_ref().is_none_or(HiddenSession::restore)
        {
            self.process.set_paused(false);
            return Some(LaunchedProcess { process: self.process, index: self.index });
        }
        self.discard().await;
        None
    }

    /// Only the hook tells which new session to remove, so a Kimi that is still loading may run until then.
    pub async fn discard(mut self) {
        if self.session_origin == SessionOrigin::New && self.process.is_alive() {
            let _ = tokio::time::timeout(LOAD_TIMEOUT, self.wait_for_hook()).await;
        }
        self.discard_immediately().await;
    }

    /// Leaves the new session of a Kimi that has not reached its hook.
    pub async fn discard_immediately(mut self) {
        // On SIGTERM the hook could die first, which allows the prompt.
        self.process.kill_without_grace_period();
        self.process.wait_for_exit().await;
        self.hide_new_session();
        self.hidden_session.into_iter().for_each(HiddenSession::remove);
        self.session_id.iter().for_each(|session_id| remove_session_lock(&self.kimi_home, session_id));
    }
}
