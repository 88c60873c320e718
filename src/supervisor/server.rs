//! The supervisor process: it runs one job at a time, and between jobs it may be idle in the pool.

use std::fs::File;
use std::io;
use std::os::fd::AsFd;

use tokio::io::{AsyncReadExt, BufReader};
use tokio::net::UnixStream;
use tokio::sync::mpsc;
use uuid::Uuid;

use super::control::{Attachment, ControlConnection, ControlRequest, RunRequest, send_response, wait_for_signal};
use super::job_runner::run_job;
use super::pool::{StandbySpec, wait_for_job};
use super::worker::Launcher;
use crate::error::{Context, Result};
use crate::job::Job;
use crate::{ipc, process};

pub fn run_supervisor() -> Result<u8> {
    daemonize().with_context("detach from the caller")?;
    process::become_subreaper();
    let mut standby = run_with_launcher(serve_stdin)?;
    while let Some(spec) = standby {
        File::options()
            .write(true)
            .open("/dev/null")
            .and_then(|null| Ok(nix::unistd::dup2_stderr(null)?))
            .with_context("close stderr")?;
        standby = run_with_launcher(async |launcher| match wait_for_job(launcher, &spec).await {
            Some((connection, request)) => serve_job(launcher, connection, request).await,
            None => Ok(None),
        })?;
    }
    Ok(0)
}

/// Runs `task` with a new job id. No task, thread or process of it remains afterwards.
fn run_with_launcher<T>(task: impl AsyncFnOnce(&Launcher) -> Result<T>) -> Result<T> {
    // One thread spawns every child, because the parent death signal fires when the spawning thread ends.
    let runtime =
        tokio::runtime::Builder::new_current_thread().enable_all().build().with_context("start the runtime")?;
    let launcher = Launcher::new(Uuid::new_v4());
    let result = runtime.block_on(task(&launcher));
    runtime.block_on(launcher.discard_prestarted());
    drop(runtime);
    launcher.clean_up();
    process::reap_all_children();
    result
}

/// Forks, calls `setsid` and closes inherited file descriptors above 2.
fn daemonize() -> io::Result<()> {
    // SAFETY: no thread has been started.
    if unsafe { nix::unistd::fork() }?.is_parent() {
        std::process::exit(0);
    }
    nix::unistd::setsid()?;
    let entries = std::fs::read_dir("/dev/fd")?.flatten();
    let descriptors: Vec<i32> = entries.filter_map(|entry| entry.file_name().to_str()?.parse().ok()).collect();
    for descriptor in descriptors.into_iter().filter(|descriptor| *descriptor > 2) {
        // SAFETY: nothing in this process owns a descriptor yet.
        unsafe { nix::libc::close(descriptor) };
    }
    Ok(())
}

/// Moves the socket on stdin to a descriptor that is closed with the connection.
fn open_stdin_connection() -> io::Result<ControlConnection> {
    let stream = std::os::unix::net::UnixStream::from(io::stdin().as_fd().try_clone_to_owned()?);
    nix::unistd::dup2_stdin(File::open("/dev/null")?)?;
    stream.set_nonblocking(true)?;
    UnixStream::from_std(stream).map(BufReader::new)
}

/// Returns what the supervisor is to wait for next, if anything.
async fn serve_stdin(launcher: &Launcher) -> Result<Option<StandbySpec>> {
    let mut connection = open_stdin_connection().with_context("read the client's requests")?;
    while let Some(request) = ipc::read_request(&mut connection).await {
        match request {
            Ok(ControlRequest::Prestart(launch)) => launcher.prestart_kimi(&launch),
            Ok(ControlRequest::Run(request)) => return serve_job(launcher, connection, *request).await,
            Ok(ControlRequest::JoinPool(launch, key)) => return Ok(Some(StandbySpec { launch: *launch, key })),
            Ok(ControlRequest::Claim { .. }) => break,
            // Keep reading: the client writes all of its requests before it reads a response.
            Err(error) => send_response(connection.get_mut(), &Err::<(), _>(error)).await,
        }
    }
    Ok(None)
}

async fn serve_job(
    launcher: &Launcher,
    connection: ControlConnection,
    request: RunRequest,
) -> Result<Option<StandbySpec>> {
    let RunRequest { submission, attachment, pool_key } = request;
    let standby = pool_key.map(|key| StandbySpec { launch: submission.launch.clone(), key });
    let (mut reader, mut writer) = tokio::io::split(connection);
    let (response_sender, mut responses) = mpsc::unbounded_channel();
    let run = async move {
        let signal = wait_for_signal().with_context("handle signals")?;
        let cancel_signal = async move {
            tokio::select! {
                () = signal => {}
                Err(_) = reader.read_u8(), if attachment == Attachment::Attached => {}
            }
        };
        let result =
            run_job(launcher, submission, cancel_signal, |job| _ = response_sender.send(Ok(job.clone()))).await;
        result.inspect_err(|error| _ = response_sender.send(Err(error.clone())))
    };
    let send_responses = async {
        let mut is_completed = false;
        while let Some(response) = responses.recv().await {
            is_completed = response.as_ref().is_ok_and(|job: &Job| job.summary.phase.is_completed());
            send_response(&mut writer, &response).await;
        }
        is_completed
    };
    let (result, is_completed) = tokio::join!(run, send_responses);
    result.map(|()| standby.filter(|_| is_completed))
}
