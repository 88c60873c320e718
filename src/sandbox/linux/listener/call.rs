//! Receives intercepted system calls from a listener, and answers them.

use std::os::fd::{AsRawFd, OwnedFd};
use std::sync::Arc;

use nix::errno::Errno;
use nix::libc;
use rustix::event::{PollFd, PollFlags, poll};

use super::target::TargetThread;

/// A system call whose thread is blocked until it is answered. Dropping it fails the call with `EPERM`.
pub struct InterceptedCall {
    listener: Arc<OwnedFd>,
    notification: libc::seccomp_notif,
    response: CallResponse,
}

enum CallResponse {
    Continue,
    Return(Result<(), Errno>),
}

/// Passes each call to `handle_call`, until every process that has the filter has exited.
///
/// A signal can interrupt a call until it has been received, so `handle_call` must pass slow work to another thread.
pub fn serve_listener(listener: OwnedFd, mut handle_call: impl FnMut(InterceptedCall)) {
    const SYNC_WAKE_UP: libc::c_ulong = 1;
    let listener = Arc::new(listener);
    // SAFETY: the request takes an integer. It fails before Linux 6.6, where each call then wakes another CPU.
    unsafe { libc::ioctl(listener.as_raw_fd(), libc::SECCOMP_IOCTL_NOTIF_SET_FLAGS, SYNC_WAKE_UP) };
    loop {
        let mut descriptors = [PollFd::new(&listener, PollFlags::IN)];
        if poll(&mut descriptors, None).is_ok() && descriptors[0].revents().contains(PollFlags::IN) {
            // SAFETY: all zeroes are a valid `seccomp_notif`, as the kernel requires, and the request writes one.
            let (result, notification) = unsafe {
                let mut notification: libc::seccomp_notif = std::mem::zeroed();
                (libc::ioctl(listener.as_raw_fd(), libc::SECCOMP_IOCTL_NOTIF_RECV, &raw mut notification), notification)
            };
            if result == 0 {
                handle_call(InterceptedCall {
                    listener: listener.clone(),
                    notification,
                    response: CallResponse::Return(Err(Errno::EPERM)),
                });
            }
        } else if descriptors[0].revents().contains(PollFlags::HUP) {
            return;
        }
    }
}

impl InterceptedCall {
    pub fn get_syscall(&self) -> libc::c_long {
        self.notification.data.nr.into()
    }

    pub fn get_arguments(&self) -> [u64; 6] {
        self.notification.data.args
    }

    pub fn get_thread(&self) -> TargetThread {
        TargetThread::new(self.notification.pid)
    }

    /// Returns whether the thread is still blocked, which proves that its id was not reused while it was inspected.
    pub fn is_valid(&self) -> bool {
        // SAFETY: the request reads one `u64`.
        unsafe {
            libc::ioctl(self.listener.as_raw_fd(), libc::SECCOMP_IOCTL_NOTIF_ID_VALID, &raw const self.notification.id)
                == 0
        }
    }

    /// Lets the kernel run the call.
    pub fn allow(mut self) {
        self.response = CallResponse::Continue;
    }

    /// Returns a handle that shows when the call has returned.
    pub fn track_completion(&self) -> RunningCall {
        RunningCall { thread: self.get_thread(), data: self.notification.data, first_user_ticks: None }
    }

    pub fn deny(self, errno: Errno) {
        self.complete(Err(errno));
    }

    /// Makes the call return `result` without running.
    pub fn complete(mut self, result: Result<(), Errno>) {
        self.response = CallResponse::Return(result);
    }

    /// Returns a descriptor for the open file that the thread knows as `descriptor`.
    pub fn duplicate_descriptor(&self, descriptor: u64) -> Result<OwnedFd, Errno> {
        let duplicate = self.get_thread().duplicate_descriptor(descriptor as i32);
        let duplicate = duplicate.map_err(|error| error.raw_os_error().map_or(Errno::EPERM, Errno::from_raw))?;
        if self.is_valid() { Ok(duplicate) } else { Err(Errno::ESRCH) }
    }
}

impl Drop for InterceptedCall {
    fn drop(&mut self) {
        let (error, flags) = match self.response {
            CallResponse::Continue => (0, libc::SECCOMP_USER_NOTIF_FLAG_CONTINUE as u32),
            CallResponse::Return(Ok(())) => (0, 0),
            CallResponse::Return(Err(errno)) => (-(errno as i32), 0),
        };
        let response = libc::seccomp_notif_resp { id: self.notification.id, val: 0, error, flags };
        // SAFETY: the request reads one `seccomp_notif_resp`.
        let send =
            || unsafe { libc::ioctl(self.listener.as_raw_fd(), libc::SECCOMP_IOCTL_NOTIF_SEND, &raw const response) };
        // Any other error means that the thread was killed.
        while Errno::result(send()) == Err(Errno::EINTR) {}
    }
}

/// A call that was allowed. The kernel does not report its end.
pub struct RunningCall {
    thread: TargetThread,
    data: libc::seccomp_data,
    first_user_ticks: Option<u64>,
}

impl RunningCall {
    /// Returns whether the thread has exited, is blocked elsewhere, or has since spent time in user mode.
    pub fn has_returned(&mut self) -> bool {
        let Ok(status) = self.thread.read_proc_file("stat") else { return true };
        let fields: Vec<_> = status.rsplit_once(") ").map_or(Vec::new(), |(_, rest)| rest.split(' ').collect());
        let (Some(&state), Some(Ok(user_ticks))) = (fields.first(), fields.get(11).map(|ticks| ticks.parse())) else {
            return true;
        };
        let arguments: String = self.data.args.iter().map(|argument| format!(" {argument:#x}")).collect();
        let is_elsewhere = |current_call: String| {
            !current_call.starts_with("running") && !current_call.starts_with(&format!("{}{arguments} ", self.data.nr))
        };
        // One tick can be the rounding of time spent before the call.
        user_ticks > *self.first_user_ticks.get_or_insert(user_ticks) + 1
            || matches!(state, "Z" | "X")
            || self.thread.read_proc_file("syscall").is_ok_and(is_elsewhere)
    }
}
