//! The files of one job, and the locks that show whether its supervisor is alive.

use std::fs::{self, File, TryLockError};
use std::io::Write;
use std::num::NonZeroU16;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use rustix::fs::FlockOperation;
use rustix::process::{Flock, FlockType, Pid, fcntl_getlk};

use super::steering_queue::SteeringQueue;
use crate::error::{Context, Error, Result};
use crate::fs::{create_private_directory, lock_file, open_private_file};
use crate::job::Plan;

const DISK_RESERVE_BYTES: usize = 256 << 10;
const STREAM_FILE_PREFIX: &str = "stream-";

#[derive(Clone)]
pub struct JobDirectory(PathBuf);

/// The job counts as supervised until this is dropped, which the kernel does if the supervisor is killed.
pub struct SupervisorLock {
    lock_file: File,
    /// Has a POSIX lock, whose owner the kernel reports as a pid in the caller's own pid namespace.
    _pid_file: File,
}

impl SupervisorLock {
    pub fn record_heartbeat(&self) {
        let _ = self.lock_file.set_modified(SystemTime::now());
    }
}

impl JobDirectory {
    pub(super) fn new(path: PathBuf) -> Self {
        Self(path)
    }

    pub fn get_path(&self) -> &Path {
        &self.0
    }

    /// Creates the directory with the plan and the disk reserve.
    pub fn create(&self, plan: &Plan) -> Result<SupervisorLock> {
        create_private_directory(&self.0)?;
        let (lock_file, pid_file) = (lock_file(&self.get_lock_path())?, open_private_file(&self.get_pid_path())?);
        let action = format!("write in {}", self.0.display());
        rustix::fs::fcntl_lock(&pid_file, FlockOperation::NonBlockingLockExclusive).with_context(&action)?;
        let plan_json = serde_json::to_vec(plan).with_context("serialize the plan")?;
        open_private_file(&self.get_plan_path())?.write_all(&plan_json).with_context(&action)?;
        open_private_file(&self.get_reserve_path())?.write_all(&vec![1; DISK_RESERVE_BYTES]).with_context(&action)?;
        Ok(SupervisorLock { lock_file, _pid_file: pid_file })
    }

    pub fn load_plan(&self) -> Result<Plan> {
        let path = self.get_plan_path();
        let action = format!("read the job's plan {}", path.display());
        serde_json::from_slice(&fs::read(&path).with_context(&action)?)
            .with_context(&action)
            .map_err(|error: Error| error.with_hint("The job cannot be resumed. Start a new one."))
    }

    /// Frees space, so that the job can record its end on a full disk.
    pub fn release_disk_reserve(&self) {
        let _ = fs::remove_file(self.get_reserve_path());
    }

    /// Only the supervisor locks exclusively, so concurrent checks do not affect each other.
    pub fn is_supervised(&self) -> bool {
        let is_locked = |file: File| matches!(file.try_lock_shared(), Err(TryLockError::WouldBlock));
        File::open(self.get_lock_path()).is_ok_and(is_locked)
    }

    /// `None` if the supervisor has exited, or is in a pid namespace that this process cannot see.
    pub fn find_supervisor_pid(&self) -> Option<Pid> {
        fcntl_getlk(File::open(self.get_pid_path()).ok()?, &Flock::from(FlockType::ReadLock)).ok()??.pid
    }

    pub fn get_last_heartbeat(&self) -> SystemTime {
        fs::metadata(self.get_lock_path()).and_then(|lock| lock.modified()).unwrap_or(SystemTime::UNIX_EPOCH)
    }

    /// Serializes the processes that append to the log once the supervisor has exited.
    pub(super) fn lock_for_update(&self) -> Result<File> {
        create_private_directory(&self.0)?;
        lock_file(&self.0.join("update.lock"))
    }

    /// A file, so that the request also reaches a supervisor that is stopped, and the recovery of one that is killed.
    pub fn request_cancel(&self) -> Result<()> {
        open_private_file(&self.get_cancel_path()).map(drop)
    }

    pub fn is_cancel_requested(&self) -> bool {
        self.get_cancel_path().exists()
    }

    pub fn get_steering_queue(&self) -> SteeringQueue {
        SteeringQueue(self.0.join("steering"))
    }

    pub fn get_event_log_path(&self) -> PathBuf {
        self.0.join("events.jsonl")
    }

    /// The stdout of one Kimi process.
    pub fn get_stream_path(&self, process_index: NonZeroU16) -> PathBuf {
        self.0.join(format!("{STREAM_FILE_PREFIX}{process_index:04}.jsonl"))
    }

    pub fn list_stream_paths(&self) -> Vec<PathBuf> {
        let entries = fs::read_dir(&self.0).into_iter().flatten().flatten();
        let streams = entries.filter(|entry| entry.file_name().to_string_lossy().starts_with(STREAM_FILE_PREFIX));
        let mut paths: Vec<_> = streams.map(|entry| entry.path()).collect();
        paths.sort();
        paths
    }

    /// Has the changes and the kept files of the attempt with `number`. For `None` it is the job's own directory.
    #[must_use]
    pub fn get_attempt_directory(&self, number: Option<usize>) -> Self {
        number.map_or(self.clone(), |number| Self(self.0.join(format!("attempts/{number}"))))
    }

    /// Git's settings as a command left them, before they were restored.
    pub fn get_git_backup_directory(&self) -> PathBuf {
        self.0.join("git-files")
    }

    pub fn get_kept_files_directory(&self) -> PathBuf {
        self.0.join("files")
    }

    pub fn get_changes_directory(&self) -> PathBuf {
        self.0.join("changes")
    }

    pub(super) fn get_plan_path(&self) -> PathBuf {
        self.0.join("plan.json")
    }

    fn get_lock_path(&self) -> PathBuf {
        self.0.join("lock")
    }

    fn get_pid_path(&self) -> PathBuf {
        self.0.join("pid.lock")
    }

    fn get_reserve_path(&self) -> PathBuf {
        self.0.join("reserve")
    }

    fn get_cancel_path(&self) -> PathBuf {
        self.0.join("cancel")
    }
}
