//! A mock model server whose script a test can replace, and whose replies it can block.

use std::collections::VecDeque;
use std::sync::{Arc, Condvar, Mutex};

use kimi_companion::mock_model::{MockModelServer, ModelReply, ModelRequest};

use super::replies::{is_blocked_reply, is_recheck_request};
use super::wait_until;

type Script = Arc<dyn Fn(&ModelRequest) -> ModelReply + Send + Sync>;

const DEFAULT_REPLY: &str = "Done.";

pub struct MockModel {
    server: MockModelServer,
    script: Arc<Mutex<Script>>,
    barrier: Arc<Barrier>,
}

#[derive(Default)]
struct Barrier {
    counters: Mutex<BarrierCounters>,
    unblocked: Condvar,
}

#[derive(Default)]
struct BarrierCounters {
    /// Cumulative: it includes requests that have since been unblocked.
    blocked_count: usize,
    generation: usize,
}

impl Barrier {
    fn get_generation(&self) -> usize {
        self.counters.lock().unwrap().generation
    }

    fn wait_until_unblocked(&self, generation: usize) {
        let mut counters = self.counters.lock().unwrap();
        counters.blocked_count += 1;
        drop(self.unblocked.wait_while(counters, |counters| counters.generation == generation));
    }
}

impl MockModel {
    pub fn start() -> Self {
        let script: Arc<Mutex<Script>> = Arc::new(Mutex::new(Arc::new(|_| ModelReply::text(DEFAULT_REPLY))));
        let barrier = Arc::<Barrier>::default();
        let (server_script, server_barrier) = (script.clone(), barrier.clone());
        let server = MockModelServer::start(move |request| {
            loop {
                // Read first, so that an unblock while the script runs is not missed.
                let generation = server_barrier.get_generation();
                let script = server_script.lock().unwrap().clone();
                let reply = script(request);
                if !is_blocked_reply(&reply) {
                    return reply;
                }
                server_barrier.wait_until_unblocked(generation);
            }
        });
        Self { server: server.unwrap(), script, barrier }
    }

    pub fn set_script(&self, script: impl Fn(&ModelRequest) -> ModelReply + Send + Sync + 'static) {
        *self.script.lock().unwrap() = Arc::new(script);
    }

    /// Returns `replies` in order, one for each request, and then [`DEFAULT_REPLY`]. A recheck takes none of them, and
    /// upholds its finding.
    pub fn set_replies(&self, replies: impl IntoIterator<Item = ModelReply>) {
        let queue = Mutex::new(VecDeque::from_iter(replies));
        self.set_script(move |request| match is_recheck_request(request) {
            true => ModelReply::text(r#"{"verdict": "upheld"}"#),
            false => queue.lock().unwrap().pop_front().unwrap_or(ModelReply::text(DEFAULT_REPLY)),
        });
    }

    /// Waits until `count` requests have been blocked since the server started.
    #[track_caller]
    pub fn wait_for_blocked_requests(&self, count: usize) {
        let get_blocked_count = || self.barrier.counters.lock().unwrap().blocked_count;
        wait_until(&format!("{count} model requests are blocked"), || get_blocked_count() >= count);
    }

    /// Calls the script again for each request that is blocked.
    pub fn unblock_requests(&self) {
        self.barrier.counters.lock().unwrap().generation += 1;
        self.barrier.unblocked.notify_all();
    }

    pub fn get_requests(&self) -> Vec<ModelRequest> {
        self.server.get_requests()
    }

    /// Ignores the rechecks that follow a review.
    #[track_caller]
    pub fn get_last_request(&self) -> ModelRequest {
        self.get_requests()
            .into_iter()
            .rfind(|request| !is_recheck_request(request))
            .expect("the model has received a request")
    }

    /// Returns the tool results in the last request, without Kimi's timing lines.
    pub fn get_tool_results(&self) -> Vec<String> {
        let remove_timing = |result: String| {
            result.lines().filter(|line| !line.starts_with("Wall time:")).collect::<Vec<_>>().join("\n")
        };
        self.get_last_request().get_messages("tool").into_iter().map(remove_timing).collect()
    }

    /// Returns whether any request so far contains `text`.
    pub fn has_received(&self, text: &str) -> bool {
        self.get_requests().iter().any(|request| request.contains_text(text))
    }

    pub fn get_port(&self) -> u16 {
        self.server.port
    }

    pub fn render_kimi_config(&self) -> String {
        self.server.render_kimi_config()
    }
}
