//! Keeps one worker's requests to the model within the limit that all jobs of a provider share.
//!
//! The supervisor does not see the requests. It throttles an agent by delaying the action that precedes its next
//! request, and counts from the session's logs the requests that it could not delay.

use std::collections::BTreeMap;
use std::time::Duration;

use tokio::time::Instant;

use crate::error::{Error, ErrorCode};
use crate::kimi::error_classifier::names_concurrency_limit;
use crate::store::{QueueTicket, RequestQueue};

/// The tool calls of one reply arrive within this time, so they share a permit.
const MIN_PERMIT_DURATION: Duration = Duration::from_millis(250);
/// Well below the time after which a hook times out.
const MAX_HOOK_DELAY: Duration = Duration::from_mins(5);
/// Only the absence of another refusal shows that a retry was accepted.
const REFUSAL_TIMEOUT: Duration = Duration::from_secs(1);

enum AgentPermit<Action> {
    Waiting {
        /// `None` until `ready_at`.
        ticket: Option<QueueTicket>,
        ready_at: Instant,
        /// When `actions` run even without a permit.
        deadline: Option<Instant>,
        actions: Vec<Action>,
    },
    Granted {
        _ticket: QueueTicket,
        granted_at: Instant,
    },
}

/// What an agent's log shows.
#[derive(Clone, Copy)]
pub struct ObservedAgent<'a> {
    pub id: &'a str,
    pub is_requesting: bool,
    pub is_turn_finished: bool,
}

/// `Action` is what lets an agent continue. [`Self::take_ready_actions`] returns each once its agent has a permit.
pub struct RequestGate<Action> {
    queue: RequestQueue,
    is_background: bool,
    /// By agent id.
    permits: BTreeMap<String, AgentPermit<Action>>,
    /// For the requests that were sent without a permit.
    observed_permits: Vec<QueueTicket>,
    /// When each refused child will retry.
    child_retry_times: Vec<Instant>,
    /// Until when the latest refusal counts as waiting.
    refused_until: Option<Instant>,
    ready_actions: Vec<Action>,
}

impl<Action> RequestGate<Action> {
    pub fn new(queue: RequestQueue, is_background: bool) -> Self {
        Self {
            queue,
            is_background,
            permits: BTreeMap::new(),
            observed_permits: Vec::new(),
            child_retry_times: Vec::new(),
            refused_until: None,
            ready_actions: Vec::new(),
        }
    }

    /// Releases the permit of the agent's last request, so that other jobs get a turn, and queues for the next one.
    pub fn request_permit(&mut self, agent: &str, action: Action) {
        match self.permits.get_mut(agent) {
            Some(AgentPermit::Waiting { actions, .. }) => actions.push(action),
            Some(AgentPermit::Granted { granted_at, .. }) if granted_at.elapsed() < MIN_PERMIT_DURATION => {
                self.ready_actions.push(action)
            }
            _ => self.start_waiting(agent, Duration::ZERO, Some(Instant::now() + MAX_HOOK_DELAY), action),
        }
    }

    /// For a refused request that Kimi would repeat after `delay`.
    pub fn request_retry_permit(&mut self, agent: &str, delay: Duration, action: Action) {
        self.start_waiting(agent, delay, None, action);
    }

    fn start_waiting(&mut self, agent: &str, delay: Duration, deadline: Option<Instant>, action: Action) {
        self.release_permit(agent);
        let waiting =
            AgentPermit::Waiting { ticket: None, ready_at: Instant::now() + delay, deadline, actions: vec![action] };
        self.permits.insert(agent.to_owned(), waiting);
    }

    /// For an agent that is about to run a slow tool, or has finished.
    pub fn release_permit(&mut self, agent: &str) {
        match self.permits.remove(agent) {
            Some(AgentPermit::Waiting { actions, .. }) => self.ready_actions.extend(actions),
            Some(AgentPermit::Granted { .. }) => {}
            // If it had none of these, the next reading of the logs restores this one.
            None => drop(self.observed_permits.pop()),
        }
    }

    pub fn observe_agents<'a>(&mut self, agents: impl Iterator<Item = ObservedAgent<'a>>) {
        let mut ungated_count = 0usize;
        for ObservedAgent { id, is_requesting, is_turn_finished } in agents {
            match self.permits.get(id) {
                Some(AgentPermit::Granted { .. }) if is_turn_finished => drop(self.permits.remove(id)),
                Some(_) => {}
                None => ungated_count += usize::from(is_requesting),
            }
        }
        self.child_retry_times.retain(|retry_time| *retry_time > Instant::now());
        let running_count = ungated_count.saturating_sub(self.child_retry_times.len());
        self.observed_permits.resize_with(running_count, || self.queue.force_permit());
    }

    /// For an unidentified child that Kimi will retry after `delay`.
    pub fn record_child_retry(&mut self, error: &Error, delay: Duration) {
        if error.code.is_provider_limit() {
            self.child_retry_times.push(Instant::now() + delay);
            let has_own_permit = self.observed_permits.pop().is_none()
                && self.permits.values().any(|permit| matches!(permit, AgentPermit::Granted { .. }));
            self.lower_limit(error, delay, usize::from(has_own_permit));
        }
    }

    /// Returns whether too many requests at once can be the cause of `error`, in which case the limit is lowered.
    pub fn record_refusal(&mut self, agent: &str, error: &Error, retry_delay: Duration) -> bool {
        if error.code != ErrorCode::RateLimit {
            return false;
        }
        self.release_permit(agent);
        self.lower_limit(error, retry_delay, 0)
    }

    fn lower_limit(&mut self, error: &Error, retry_delay: Duration, refused_permit_count: usize) -> bool {
        self.refused_until = self.refused_until.max(Some(Instant::now() + retry_delay + REFUSAL_TIMEOUT));
        let running_count = self.queue.count_permits().saturating_sub(refused_permit_count);
        let is_concurrency_limit = running_count > 0 || names_concurrency_limit(error);
        if is_concurrency_limit {
            self.queue.lower_limit(running_count);
        }
        is_concurrency_limit
    }

    pub fn take_ready_actions(&mut self) -> Vec<Action> {
        let now = Instant::now();
        for permit in self.permits.values_mut() {
            let AgentPermit::Waiting { ticket, ready_at, deadline, actions } = permit else { continue };
            if now < *ready_at {
                continue;
            }
            let queued_ticket = ticket.get_or_insert_with(|| self.queue.enqueue_request(self.is_background));
            let granted_ticket = match self.queue.try_acquire_permit(queued_ticket) {
                true => ticket.take(),
                false => deadline.filter(|deadline| now >= *deadline).map(|_| self.queue.force_permit()),
            };
            if let Some(_ticket) = granted_ticket {
                self.ready_actions.append(actions);
                *permit = AgentPermit::Granted { _ticket, granted_at: now };
            }
        }
        std::mem::take(&mut self.ready_actions)
    }

    /// Why a request is queued, if one is.
    pub fn describe_wait(&self) -> Option<String> {
        let is_queued = self.permits.values().any(|permit| matches!(permit, AgentPermit::Waiting { .. }));
        let is_refused = self.refused_until.is_some_and(|time| Instant::now() < time);
        (is_queued || is_refused).then(|| describe_limit(&self.queue))
    }
}

pub fn describe_limit(queue: &RequestQueue) -> String {
    queue.read_limit().map_or("provider's rate limit".into(), |limit| format!("provider allows {limit} at once"))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::config::directories::Directories;
    use crate::kimi::error_classifier::classify_error;

    fn create_gates<const N: usize>(directory: &tempfile::TempDir) -> [RequestGate<&'static str>; N] {
        let directories = Directories { state: directory.path().into(), ..Directories::discover().unwrap() };
        std::array::from_fn(|_| RequestGate::new(RequestQueue::new(&directories, "account"), false))
    }

    fn request_and_poll(gate: &mut RequestGate<&'static str>, action: &'static str) -> Vec<&'static str> {
        gate.request_permit("main", action);
        gate.take_ready_actions()
    }

    #[tokio::test(start_paused = true)]
    async fn the_limit_becomes_the_number_of_accepted_requests() {
        let directory = tempfile::tempdir().unwrap();
        let mut gates: [_; 4] = create_gates(&directory);
        let error = classify_error("provider.rate_limit: Slow down.");
        assert!(!gates[0].record_refusal("main", &error, Duration::ZERO), "no other request can be the cause");
        assert!(gates.iter_mut().all(|gate| request_and_poll(gate, "prompt") == ["prompt"]));
        assert!(!gates[2].record_refusal("main", &classify_error("Bad Gateway"), Duration::ZERO));
        assert!(gates[2..].iter_mut().all(|gate| gate.record_refusal("main", &error, Duration::ZERO)));
        assert_eq!(gates[3].describe_wait().unwrap(), "provider allows 2 at once");
    }

    #[tokio::test(start_paused = true)]
    async fn jobs_take_turns_by_step_and_no_hook_waits_until_it_times_out() {
        let directory = tempfile::tempdir().unwrap();
        let [mut long_job, mut short_job] = create_gates(&directory);
        long_job.queue.lower_limit(1);
        assert_eq!(request_and_poll(&mut long_job, "prompt"), ["prompt"]);
        assert!(request_and_poll(&mut short_job, "prompt").is_empty());
        assert_eq!(request_and_poll(&mut long_job, "call of the same step").len(), 1);
        tokio::time::advance(MIN_PERMIT_DURATION).await;
        assert!(request_and_poll(&mut long_job, "call of the next step").is_empty());
        assert_eq!(short_job.take_ready_actions(), ["prompt"]);
        assert!(long_job.describe_wait().is_some() && short_job.describe_wait().is_none());
        tokio::time::advance(MAX_HOOK_DELAY).await;
        assert_eq!(long_job.take_ready_actions().len(), 1);
    }

    #[tokio::test(start_paused = true)]
    async fn children_count_while_they_request_but_not_between_retries() {
        let directory = tempfile::tempdir().unwrap();
        let [mut gate] = create_gates(&directory);
        let agents = ["main", "a", "b", "c"].map(|id| ObservedAgent {
            id,
            is_requesting: id != "main",
            is_turn_finished: false,
        });
        gate.observe_agents(agents.into_iter());
        gate.record_child_retry(&classify_error("provider.rate_limit: No."), Duration::from_secs(4));
        gate.observe_agents(agents.into_iter());
        assert_eq!((gate.queue.count_permits(), gate.queue.read_limit()), (2, Some(2)));
        tokio::time::advance(Duration::from_secs(4)).await;
        gate.observe_agents(agents.into_iter());
        assert_eq!(gate.queue.count_permits(), 3);
    }
}
