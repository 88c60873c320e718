//! The requests that the proxy did not serve. Most clients show only the status code, so the supervisor reports them.

use std::sync::Arc;

use parking_lot::Mutex;

use crate::config::HostPattern;
use crate::job::JobEvent;

/// A command can request any number of hosts.
const MAX_INCIDENT_COUNT: usize = 100;

#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub enum ProxyIncident {
    /// With the pattern that would allow the request.
    #[error("The sandbox refused {0}. The user can pass --allow-host {0}.")]
    Refused(HostPattern),
    #[error("The proxy for --allow-host cannot reach {destination}: {cause}.")]
    Unreachable { destination: String, cause: String },
}

impl ProxyIncident {
    pub fn to_event(&self) -> JobEvent {
        match self {
            Self::Refused(pattern) => JobEvent::HostRefused(pattern.to_string()),
            Self::Unreachable { .. } => JobEvent::WarningRaised(self.to_string()),
        }
    }
}

#[derive(Clone, Default)]
pub struct IncidentLog(Arc<Mutex<RecordedIncidents>>);

#[derive(Default)]
struct RecordedIncidents {
    incidents: Vec<ProxyIncident>,
    taken_count: usize,
}

impl IncidentLog {
    /// An incident is recorded once, however often a client retries.
    pub(super) fn record_incident(&self, incident: &ProxyIncident) {
        let incidents = &mut self.0.lock().incidents;
        if incidents.len() < MAX_INCIDENT_COUNT && !incidents.contains(incident) {
            incidents.push(incident.clone());
        }
    }

    pub fn take_new_incidents(&self) -> Vec<ProxyIncident> {
        let RecordedIncidents { incidents, taken_count } = &mut *self.0.lock();
        incidents[std::mem::replace(taken_count, incidents.len())..].to_vec()
    }
}
