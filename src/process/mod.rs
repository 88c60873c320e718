//! Starting a job's processes, serving their requests, and killing all of them.

mod activity;
mod available_memory;
mod line_framer;
mod managed_process;
mod network_activity;
mod oom_score;
mod reaper;
mod request_server;
mod tag;
pub mod tcp_table;

pub use self::activity::{ActivitySample, measure_cpu_time, sample_activity, wait_for_spare_cores};
pub use self::available_memory::get_available_memory;
pub use self::line_framer::{LineFrame, LineFramer};
pub use self::managed_process::{ManagedProcess, ProcessEvent, SignalBarrier};
pub use self::reaper::{become_subreaper, has_living_child, run_as_subreaper, set_parent_death_signal};
pub use self::request_server::{DescriptorCallback, ProcessRequest, Responder};
pub use self::tag::{JOB_VARIABLE, ProcessTag, reap_all_children};
