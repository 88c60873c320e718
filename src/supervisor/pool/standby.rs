//! The main loop of an idle supervisor, which runs until a client gives it a job or it must exit.

use std::convert::Infallible;
use std::pin::pin;
use std::time::Duration;

use jiff::Timestamp;
use tokio::io::BufReader;
use tokio::net::UnixListener;

use super::slots::{PoolEntry, PoolSlot, SupervisorPool};
use crate::config::Config;
use crate::config::directories::is_ci_run;
use crate::fs::create_private_directory;
use crate::job::LaunchSpec;
use crate::kimi::program::KimiProgram;
use crate::supervisor::control::{ControlConnection, ControlRequest, RunRequest, send_response, wait_for_signal};
use crate::supervisor::environment::fingerprint_environment;
use crate::supervisor::worker::{Launcher, WaitEnd};
use crate::{ipc, process};

const CHECK_INTERVAL: Duration = Duration::from_millis(100);
const CLAIM_TIMEOUT: Duration = Duration::from_secs(1);
/// A waiting Kimi takes about 260 MB.
const MIN_AVAILABLE_BYTES: u64 = 1 << 30;

pub struct StandbySpec {
    pub launch: LaunchSpec,
    pub key: String,
}

/// Returns `None` if the supervisor must exit. Otherwise `launcher` has the waiting Kimi.
pub async fn wait_for_job(launcher: &Launcher, spec: &StandbySpec) -> Option<(ControlConnection, RunRequest)> {
    let launch = &spec.launch;
    let timeout = Config::load(&launch.directories, &launch.workspace.root).ok()?.get_standby_timeout().ok()?;
    if timeout.is_zero() || is_ci_run() || !is_environment_usable(launch) {
        return None;
    }
    let mut signal = pin!(wait_for_signal().ok()?);
    let socket_path = launcher.paths.get_control_directory().join("pool");
    create_private_directory(socket_path.parent()?).ok()?;
    let listener = UnixListener::bind(&socket_path).ok()?;
    let entry = PoolEntry {
        key: spec.key.clone(),
        socket_path,
        access_token: uuid::Uuid::new_v4().to_string(),
        workspace: launch.workspace.root.clone(),
        is_writable: launch.workspace.is_writable(),
        expires_at: Timestamp::now().checked_add(timeout).ok()?,
    };
    let slot = SupervisorPool::new(&launch.directories).acquire_slot(&entry).ok()??;
    let mut job = pin!(accept_job(&listener, &entry.access_token, launch));
    loop {
        // An updated Kimi has not been certified.
        KimiProgram::find(&launch.directories, &launch.workspace.get_working_directory())
            .ok()
            .filter(|program| *program == launch.program)?;
        let mut kimi = launcher.start_idle_kimi(launch)?;
        let should_restart = tokio::select! {
            biased;
            () = &mut signal => false,
            () = wait_until_unusable(&slot, &entry, launch) => false,
            end = kimi.keep_waiting() => end == WaitEnd::Expired,
            job = &mut job => {
                launcher.set_waiting_kimi(kimi);
                return Some(job);
            }
        };
        // Kimi allows the prompt if its hooks cannot start, so it must not get further.
        match is_environment_unchanged(launch) {
            true => kimi.discard().await,
            false => kimi.discard_immediately().await,
        }
        if !should_restart {
            return None;
        }
        // The discarded Kimi's descendants are now children of this process.
        process::reap_all_children();
    }
}

fn is_environment_unchanged(launch: &LaunchSpec) -> bool {
    fingerprint_environment(&launch.directories, &launch.workspace) == launch.environment_fingerprint
}

fn is_environment_usable(launch: &LaunchSpec) -> bool {
    is_environment_unchanged(launch)
        && process::get_available_memory().is_none_or(|byte_count| byte_count >= MIN_AVAILABLE_BYTES)
}

async fn wait_until_unusable(slot: &PoolSlot, entry: &PoolEntry, launch: &LaunchSpec) {
    while !slot.is_stop_requested() && Timestamp::now() < entry.expires_at && is_environment_usable(launch) {
        tokio::time::sleep(CHECK_INTERVAL).await;
    }
}

/// One client at a time has a claim. If it disconnects without a job, the next can have one.
async fn accept_job(
    listener: &UnixListener,
    access_token: &str,
    launch: &LaunchSpec,
) -> (ControlConnection, RunRequest) {
    loop {
        let Ok((stream, _)) = listener.accept().await else { return std::future::pending().await };
        tokio::select! {
            biased;
            job = serve_claim(BufReader::new(stream), access_token, launch) => if let Some(job) = job { return job },
            _ = refuse_connections(listener) => {}
        }
    }
}

async fn refuse_connections(listener: &UnixListener) -> Infallible {
    while listener.accept().await.is_ok() {}
    std::future::pending().await
}

async fn serve_claim(
    mut connection: ControlConnection,
    access_token: &str,
    launch: &LaunchSpec,
) -> Option<(ControlConnection, RunRequest)> {
    let claim = tokio::time::timeout(CLAIM_TIMEOUT, ipc::read_request(&mut connection)).await.ok()??.ok()?;
    if !matches!(claim, ControlRequest::Claim { access_token: token } if token == access_token) {
        return None;
    }
    send_response(connection.get_mut(), &Ok(())).await;
    match ipc::read_request(&mut connection).await?.ok()? {
        ControlRequest::Run(request) if request.submission.launch == *launch => Some((connection, *request)),
        _ => None,
    }
}
