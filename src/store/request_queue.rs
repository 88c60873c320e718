//! The requests that all jobs send to one provider, and the concurrency limit that its refusals have shown.
//!
//! Each request has a ticket file, which its supervisor keeps locked, so the kernel frees it after a crash. An empty
//! ticket waits, and any other has a permit. No lock guards the directory, so no process can block the others; a race
//! admits a request too many, which the provider refuses.

use std::fs::{self, File, TryLockError};
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use uuid::Uuid;

use crate::config::directories::Directories;
use crate::fs::{compute_digest, create_private_directory, lock_file, write_atomically_unsynced};

const TICKET_PREFIX: &str = "ticket-";
/// A background request queues as if it had arrived this much later, so it yields without starving.
const BACKGROUND_DELAY: Duration = Duration::from_mins(2);
const LIMIT_INCREASE_INTERVAL: Duration = Duration::from_secs(30);
const LIMIT_LIFETIME: Duration = Duration::from_mins(10);
/// A waiting ticket that has not been polled for this long belongs to a stopped supervisor.
const HEARTBEAT_TIMEOUT: Duration = Duration::from_secs(3);

/// I/O errors are ignored: without the queue a job is slower, but still correct.
pub struct RequestQueue {
    directory: PathBuf,
}

/// Dropping it leaves the queue, or releases the permit.
pub struct QueueTicket {
    path: PathBuf,
    file: Option<File>,
}

impl QueueTicket {
    fn mark_as_permit(&self) {
        self.file.iter().for_each(|file| _ = file.set_len(1));
    }
}

impl Drop for QueueTicket {
    fn drop(&mut self) {
        let _ = fs::remove_file(&self.path);
    }
}

struct LiveTicket {
    path: PathBuf,
    has_permit: bool,
}

impl RequestQueue {
    /// `account_id` is any text that is the same for the models that share a limit.
    pub fn new(directories: &Directories, account_id: &str) -> Self {
        let name = compute_digest(format!("{}\n{account_id}", directories.kimi_home.display()).as_bytes());
        Self { directory: directories.get_store_directory().join("queues").join(name) }
    }

    fn get_limit_path(&self) -> PathBuf {
        self.directory.join("limit")
    }

    /// How many requests may run at once. `None` until the provider refuses one, and after the limit has expired.
    pub fn read_limit(&self) -> Option<usize> {
        let age = self.get_limit_path().metadata().ok()?.modified().ok()?.elapsed().unwrap_or_default();
        let lowered_limit: u16 = fs::read_to_string(self.get_limit_path()).ok()?.parse().ok()?;
        let increase = (age.as_secs() / LIMIT_INCREASE_INTERVAL.as_secs()) as usize;
        (age < LIMIT_LIFETIME).then(|| usize::from(lowered_limit).max(1) + increase)
    }

    /// For a request that was refused while `running_count` others were running.
    pub fn lower_limit(&self, running_count: usize) {
        let limit = running_count.min(self.read_limit().unwrap_or(usize::MAX)).max(1);
        let _ = create_private_directory(&self.directory)
            .and_then(|()| write_atomically_unsynced(&self.get_limit_path(), limit.to_string().as_bytes()));
    }

    pub fn count_permits(&self) -> usize {
        self.list_tickets().filter(|ticket| ticket.has_permit).count()
    }

    pub fn enqueue_request(&self, is_background: bool) -> QueueTicket {
        let delay = if is_background { BACKGROUND_DELAY } else { Duration::ZERO };
        let order = (SystemTime::now() + delay).duration_since(UNIX_EPOCH).unwrap_or_default().as_nanos();
        let path = self.directory.join(format!("{TICKET_PREFIX}{order:024}-{}", Uuid::new_v4().simple()));
        let create_and_lock = |_| create_private_directory(&self.directory).and_then(|()| lock_file(&path));
        QueueTicket { file: lock_file(&path).or_else(create_and_lock).ok(), path }
    }

    /// Takes a permit whatever the limit, for a request that has already been sent.
    pub fn force_permit(&self) -> QueueTicket {
        let ticket = self.enqueue_request(false);
        ticket.mark_as_permit();
        ticket
    }

    /// Call this repeatedly while `ticket` waits. Returns whether it now has a permit.
    pub fn try_acquire_permit(&self, ticket: &QueueTicket) -> bool {
        let is_admitted = ticket.file.as_ref().zip(self.read_limit()).is_none_or(|(file, limit)| {
            let _ = file.set_modified(SystemTime::now());
            self.list_tickets().filter(|other| other.has_permit || other.path < ticket.path).count() < limit
        });
        if is_admitted {
            ticket.mark_as_permit();
        }
        is_admitted
    }

    fn list_tickets(&self) -> impl Iterator<Item = LiveTicket> {
        let entries = fs::read_dir(&self.directory).into_iter().flatten().flatten();
        let tickets = entries.filter(|entry| entry.file_name().to_string_lossy().starts_with(TICKET_PREFIX));
        tickets.filter_map(|entry| read_live_ticket(&entry.path()))
    }
}

/// Also removes the ticket of a dead supervisor.
fn read_live_ticket(path: &Path) -> Option<LiveTicket> {
    let file = File::open(path).ok()?;
    let metadata = file.metadata().ok()?;
    let is_recent = metadata.modified().ok()?.elapsed().unwrap_or_default() < HEARTBEAT_TIMEOUT;
    let (is_locked, has_permit) = (matches!(file.try_lock_shared(), Err(TryLockError::WouldBlock)), metadata.len() > 0);
    // A recent one may be about to be locked.
    if !is_locked && !is_recent {
        let _ = fs::remove_file(path);
    }
    (is_locked && (has_permit || is_recent)).then(|| LiveTicket { path: path.to_owned(), has_permit })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn create_queue(directory: &tempfile::TempDir, limit: usize) -> RequestQueue {
        let queue = RequestQueue { directory: directory.path().join("queue") };
        queue.lower_limit(limit);
        queue
    }

    fn set_age(path: &Path, age: Duration) {
        File::open(path).unwrap().set_modified(SystemTime::now() - age).unwrap();
    }

    #[test]
    fn foreground_requests_go_first_and_equals_in_order() {
        let directory = tempfile::tempdir().unwrap();
        let queue = create_queue(&directory, 1);
        let running = queue.force_permit();
        let mut waiting: Vec<_> =
            [true, false, false].into_iter().map(|it| queue.enqueue_request(it)).enumerate().collect();
        assert!(!waiting.iter().any(|(_, ticket)| queue.try_acquire_permit(ticket)));
        drop(running);
        let mut order = Vec::new();
        while let Some(index) = waiting.iter().position(|(_, ticket)| queue.try_acquire_permit(ticket)) {
            assert_eq!(queue.count_permits(), 1);
            order.push(waiting.remove(index).0);
        }
        assert_eq!(order, [1, 2, 0]);
    }

    #[test]
    fn a_refusal_never_raises_the_limit_which_grows_and_expires_with_time() {
        let directory = tempfile::tempdir().unwrap();
        let queue = create_queue(&directory, 2);
        queue.lower_limit(5);
        assert_eq!(queue.read_limit(), Some(2));
        set_age(&queue.get_limit_path(), 2 * LIMIT_INCREASE_INTERVAL);
        assert_eq!(queue.read_limit(), Some(4));
        set_age(&queue.get_limit_path(), LIMIT_LIFETIME);
        assert_eq!(queue.read_limit(), None);
        queue.lower_limit(0);
        assert_eq!(queue.read_limit(), Some(1));
    }

    #[test]
    fn a_dead_or_stopped_supervisor_does_not_block_the_queue() {
        let directory = tempfile::tempdir().unwrap();
        let queue = create_queue(&directory, 1);
        let (dead, stopped, ticket) =
            (queue.force_permit(), queue.enqueue_request(false), queue.enqueue_request(false));
        dead.file.as_ref().unwrap().unlock().unwrap();
        set_age(&dead.path, HEARTBEAT_TIMEOUT);
        assert!(!queue.try_acquire_permit(&ticket), "control: an earlier ticket is waiting");
        set_age(&stopped.path, HEARTBEAT_TIMEOUT);
        assert!(queue.try_acquire_permit(&ticket) && !dead.path.exists());
    }

    #[test]
    fn a_queue_that_cannot_be_written_admits_every_request() {
        let queue = RequestQueue { directory: "/dev/null/queue".into() };
        queue.lower_limit(1);
        let _running = queue.force_permit();
        assert!(queue.try_acquire_permit(&queue.enqueue_request(false)));
    }
}
