//! Measures what the processes of a running command are doing.

#[cfg_attr(target_os = "linux", path = "linux.rs")]
#[cfg_attr(target_os = "macos", path = "macos.rs")]
mod platform;
mod sample;
mod spare_cores;

pub use self::platform::{measure_cpu_time, sample_activity};
pub use self::sample::ActivitySample;
pub use self::spare_cores::wait_for_spare_cores;
