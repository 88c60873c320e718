//! On Linux the tag is the soft `RLIMIT_LOCKS`, which the kernel inherits and reports but does not enforce. It survives
//! `setsid`, a double fork and `env -i`. Where the hard limit is too low to store it (`ulimit -x`), the tag's
//! environment variables are used instead.

use std::num::NonZeroU16;
use std::os::fd::AsFd;
use std::{fs, io};

use nix::libc;
use nix::poll::{PollFd, PollFlags, PollTimeout, poll};
use nix::sys::resource::{Resource, getrlimit, setrlimit};
use nix::sys::signal::Signal;
use nix::unistd::Pid;
use rustix::process::{PidfdFlags, pidfd_open, pidfd_send_signal};

use super::identifier::ProcessTag;

const PROCESS_INDEX_MASK: u64 = u16::MAX as u64;

/// The top bit is clear, so the value is never `RLIM_INFINITY`.
fn encode_tag(tag: ProcessTag) -> u64 {
    let job_bits = (tag.job_id.as_u64_pair().1 >> 1) & !PROCESS_INDEX_MASK;
    job_bits | u64::from(tag.process_index.map_or(0, NonZeroU16::get))
}

pub fn set_own_tag(tag: ProcessTag) -> io::Result<()> {
    let (_, hard_limit) = getrlimit(Resource::RLIMIT_LOCKS)?;
    if encode_tag(tag) <= hard_limit {
        setrlimit(Resource::RLIMIT_LOCKS, encode_tag(tag), hard_limit)?;
    }
    Ok(())
}

fn has_tag(pid: i32, tag: ProcessTag) -> bool {
    let mut limit = libc::rlimit { rlim_cur: 0, rlim_max: 0 };
    // SAFETY: with no new limit, the call only fills `limit`.
    if unsafe { libc::prlimit(pid, libc::RLIMIT_LOCKS, std::ptr::null(), &mut limit) } != 0 {
        return false;
    }
    if limit.rlim_max < encode_tag(tag) {
        let environment = fs::read(format!("/proc/{pid}/environ")).unwrap_or_default();
        return tag.matches_environment(|entry| environment.split(|&byte| byte == 0).any(|it| it == entry.as_bytes()));
    }
    let ignored_bits = if tag.process_index.is_none() { PROCESS_INDEX_MASK } else { 0 };
    limit.rlim_cur & !ignored_bits == encode_tag(tag)
}

/// Returns the tagged processes that were alive.
pub fn signal_tagged_processes(tag: ProcessTag, signal: Option<Signal>) -> Vec<Pid> {
    let signal = signal.and_then(|signal| rustix::process::Signal::from_named_raw(signal as i32));
    let signal_if_alive = |pid: i32| {
        // The pidfd pins the process, so the tag is checked again once it is open.
        let pidfd = pidfd_open(rustix::process::Pid::from_raw(pid)?, PidfdFlags::empty()).ok()?;
        let has_exited = poll(&mut [PollFd::new(pidfd.as_fd(), PollFlags::POLLIN)], PollTimeout::ZERO) == Ok(1);
        (!has_exited && has_tag(pid, tag)).then(|| signal.map(|signal| pidfd_send_signal(&pidfd, signal)))?;
        // The init of a pid namespace releases its executable, but cannot finish exiting until `reap_all_children`
        // has reaped the commands whose wrappers were killed.
        let is_exiting =
            fs::read_link(format!("/proc/{pid}/exe")).is_err_and(|error| error.kind() == io::ErrorKind::NotFound);
        (!is_exiting).then(|| Pid::from_raw(pid))
    };
    let entries = fs::read_dir("/proc").into_iter().flatten().flatten();
    let pids = entries.filter_map(|entry| entry.file_name().to_str()?.parse().ok());
    pids.filter(|&pid| has_tag(pid, tag)).filter_map(signal_if_alive).collect()
}

pub fn list_child_pids(parent_pid: u32) -> Vec<u32> {
    let threads = fs::read_dir(format!("/proc/{parent_pid}/task")).into_iter().flatten().flatten();
    let pid_lists: String =
        threads.filter_map(|thread| fs::read_to_string(thread.path().join("children")).ok()).collect();
    pid_lists.split_whitespace().filter_map(|pid| pid.parse().ok()).collect()
}

pub fn list_children() -> Vec<Pid> {
    list_child_pids(std::process::id()).into_iter().map(|pid| Pid::from_raw(pid.cast_signed())).collect()
}

#[cfg(test)]
mod tests {
    use std::io::{BufRead, BufReader};
    use std::process::{Child, Command, Stdio};

    use uuid::Uuid;

    use super::*;

    /// Returns once the process has printed its first line.
    fn spawn_tagged(tag: ProcessTag, program: &str, arguments: &[&str]) -> (Child, String) {
        let mut command = Command::new(program);
        tag.apply_tag(command.args(arguments).stdout(Stdio::piped()));
        let mut child = command.spawn().unwrap();
        let first_line = BufReader::new(child.stdout.take().unwrap()).lines().next().unwrap().unwrap();
        (child, first_line)
    }

    #[test]
    fn a_tag_selects_one_process_or_the_whole_job_also_under_a_low_hard_limit() {
        for limit_option in ["--core=0", "--locks=4096"] {
            let job_id = Uuid::new_v4();
            let tags = [1, 2].map(|index| ProcessTag { job_id, process_index: NonZeroU16::new(index) });
            let arguments = [limit_option, "perl", "-le", "$|++; print; sleep"];
            let [mut first, mut second] = tags.map(|tag| spawn_tagged(tag, "prlimit", &arguments).0);
            assert_eq!(signal_tagged_processes(ProcessTag::for_job(Uuid::new_v4()), None), []);
            assert_eq!(signal_tagged_processes(ProcessTag::for_job(job_id), None).len(), 2);

            assert_eq!(tags[0].kill_processes(), []);
            assert!(!first.wait().unwrap().success() && second.try_wait().unwrap().is_none());
            assert_eq!(ProcessTag::for_job(job_id).kill_processes(), []);
            assert!(!second.wait().unwrap().success());
        }
    }

    #[test]
    fn an_init_that_only_waits_for_others_to_be_reaped_counts_as_dead() {
        let tag = ProcessTag::for_job(Uuid::new_v4());
        // The first child is the namespace's init. The parent of the second drops the tag and never reaps.
        let script =
            "sleep 999 & i=$!; sleep 999 & exec prlimit --locks=unlimited perl -le '$|++; print @ARGV; sleep' $i";
        let (mut parent, init_pid) =
            spawn_tagged(tag, "unshare", &["--user", "--map-root-user", "--pid", "sh", "-c", script]);
        assert_ne!(signal_tagged_processes(tag, None), []);
        signal_tagged_processes(tag, Some(Signal::SIGKILL));
        let children = fs::read_to_string(format!("/proc/{0}/task/{0}/children", parent.id())).unwrap();
        while children.split_whitespace().any(|child| fs::read_link(format!("/proc/{child}/exe")).is_ok()) {
            std::thread::yield_now();
        }
        let living_pids = signal_tagged_processes(tag, None);
        let init_status = fs::read_to_string(format!("/proc/{init_pid}/status")).unwrap();
        parent.kill().and_then(|()| parent.wait()).unwrap();
        assert!(!init_status.contains("zombie"), "control: the init cannot finish exiting");
        assert_eq!(living_pids, []);
    }
}
