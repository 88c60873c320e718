//! Detects when a command leaves enough cores unused for a Kimi to load without slowing it.

use std::time::Duration;

use tokio::time::Instant;

const SAMPLE_INTERVAL: Duration = Duration::from_millis(200);
/// A loading Kimi compiles and collects garbage beside its main thread.
const REQUIRED_CORE_COUNT: f64 = 1.5;
/// Such a command mostly waits, so even a single core is enough.
const IDLE_CORE_COUNT: f64 = 0.25;

/// Returns after the first interval with spare cores. `read_cpu_time` returns the command's total.
pub async fn wait_for_spare_cores(core_count: usize, mut read_cpu_time: impl FnMut() -> Duration) {
    let max_busy_core_count = (core_count as f64 - REQUIRED_CORE_COUNT).max(IDLE_CORE_COUNT);
    let (mut start_time, mut start_cpu_time) = (Instant::now(), read_cpu_time());
    loop {
        tokio::time::sleep(SAMPLE_INTERVAL).await;
        let cpu_time = read_cpu_time();
        // The total decreases when a busy process leaves the command's tree, which says nothing about the load.
        let used_time = cpu_time.checked_sub(start_cpu_time);
        if used_time.is_some_and(|time| time.div_duration_f64(start_time.elapsed()) <= max_busy_core_count) {
            return;
        }
        (start_time, start_cpu_time) = (Instant::now(), cpu_time);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The command keeps `busy_core_count` cores busy for 2 s, and then waits.
    async fn measure_wait(core_count: usize, busy_core_count: f64) -> Duration {
        let start_time = Instant::now();
        let read_cpu_time = || start_time.elapsed().min(Duration::from_secs(2)).mul_f64(busy_core_count);
        wait_for_spare_cores(core_count, read_cpu_time).await;
        start_time.elapsed()
    }

    #[tokio::test(start_paused = true)]
    async fn the_wait_lasts_for_as_long_as_the_command_needs_the_cores() {
        for (core_count, busy_core_count) in [(1, 0.1), (2, 0.4), (4, 1.0), (16, 12.0)] {
            assert_eq!(measure_wait(core_count, busy_core_count).await, SAMPLE_INTERVAL, "{core_count} cores");
        }
        for (core_count, busy_core_count) in [(1, 0.9), (2, 1.0), (4, 3.0), (16, 15.0)] {
            let expected = Duration::from_secs(2) + SAMPLE_INTERVAL;
            assert_eq!(measure_wait(core_count, busy_core_count).await, expected, "{core_count} cores");
        }
    }

    #[tokio::test(start_paused = true)]
    async fn a_total_that_decreases_is_not_a_sign_of_spare_cores() {
        let (start_time, mut totals) = (Instant::now(), [900, 100, 100].into_iter().map(Duration::from_millis));
        wait_for_spare_cores(2, || totals.next().unwrap()).await;
        assert_eq!(start_time.elapsed(), 2 * SAMPLE_INTERVAL);
    }
}
