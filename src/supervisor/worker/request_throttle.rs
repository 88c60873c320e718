//! Connects a Kimi process to its [`RequestGate`]: which hooks wait for a permit, and which release one.

use std::collections::HashMap;

use super::context::JobContext;
use super::request_gate::RequestGate;
use crate::error::Error;
use crate::ipc::HookResponse;
use crate::job::{JobEvent, WorkerId};
use crate::kimi::hook_event::{HookEvent, MAIN_AGENT};
use crate::process::Responder;
use crate::store::RequestQueue;

pub enum GatedAction {
    /// The decision follows the wait, so that it is not out of date when the call runs.
    HandleHook(HookEvent, Responder),
    SendResponse(HookResponse, Responder),
    ContinueProcess,
}

/// The position of a hook between an agent's requests.
pub enum HookTiming {
    /// A request follows within milliseconds of the response.
    BeforeRequest {
        agent: String,
    },
    /// Kimi waits for this hook before the main agent's next request, but it must be checked at once.
    AfterSlowTool,
    Unrelated,
}

pub struct RequestThrottle {
    pub gate: RequestGate<GatedAction>,
    /// The id of each agent's latest slow call.
    slow_call_ids: HashMap<String, String>,
    /// The provider limit with which a child failed, if any did.
    pub child_refusal: Option<Error>,
}

impl RequestThrottle {
    pub fn new(queue: RequestQueue, is_background: bool) -> Self {
        Self { gate: RequestGate::new(queue, is_background), slow_call_ids: HashMap::new(), child_refusal: None }
    }

    /// Also releases the permit of an agent that starts a slow tool.
    pub fn classify_hook(&mut self, event: &HookEvent, is_swarm_running: bool) -> HookTiming {
        match event {
            HookEvent::UserPromptSubmit { .. } => HookTiming::BeforeRequest { agent: MAIN_AGENT.into() },
            // Old releases do not say which child calls.
            HookEvent::PreToolUse(call) if is_swarm_running && call.agent.is_none() => HookTiming::Unrelated,
            HookEvent::PreToolUse(call) => {
                let agent = call.get_agent().to_owned();
                if !call.can_run_long() {
                    return HookTiming::BeforeRequest { agent };
                }
                self.gate.release_permit(&agent);
                self.slow_call_ids.insert(agent, call.id.clone());
                HookTiming::Unrelated
            }
            // Every agent waits for all running hooks of this event, so delaying a child's would deadlock.
            HookEvent::PostToolUse(call)
                if (!is_swarm_running || call.tool == "AgentSwarm")
                    && self.slow_call_ids.get(MAIN_AGENT) == Some(&call.id) =>
            {
                HookTiming::AfterSlowTool
            }
            _ => HookTiming::Unrelated,
        }
    }
}

/// Tells the job whether one worker is waiting. It spans the worker's Kimi processes.
pub struct WaitReporter {
    worker_id: WorkerId,
    reason: Option<String>,
}

impl WaitReporter {
    pub fn new(worker_id: WorkerId) -> Self {
        Self { worker_id, reason: None }
    }

    pub fn report_wait(&mut self, context: &JobContext, reason: Option<String>) {
        if reason != self.reason {
            self.reason.clone_from(&reason);
            context.events.send_event(JobEvent::WaitChanged { worker_id: self.worker_id, reason });
        }
    }
}
