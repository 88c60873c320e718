//! Interleaved timing, and the rows of the result table.

use std::fmt;
use std::io::Write;
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

/// One candidate's duration in each round, in milliseconds.
pub struct Timing(Vec<f64>);

fn compute_quartile(samples: &[f64], quartile_index: usize) -> f64 {
    let mut sorted = samples.to_vec();
    sorted.sort_by(f64::total_cmp);
    sorted[(sorted.len() - 1) * quartile_index / 4]
}

impl From<Duration> for Timing {
    fn from(duration: Duration) -> Self {
        Self(vec![duration.as_secs_f64() * 1e3])
    }
}

/// Formats the median and half the interquartile range.
impl fmt::Display for Timing {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let (median, spread) =
            (compute_quartile(&self.0, 2), (compute_quartile(&self.0, 3) - compute_quartile(&self.0, 1)) / 2.0);
        let digits = if median < 10.0 { 2 } else { usize::from(median < 100.0) };
        if self.0.len() == 1 {
            return write!(f, "{median:.digits$} ms");
        }
        write!(f, "{median:.digits$} ± {spread:.digits$} ms")
    }
}

/// Times `command` from spawn to exit, with `input` already on its stdin. Panics if it fails.
pub fn time_command(command: &mut Command, input: &str) -> Duration {
    let (stdin, mut writer) = std::io::pipe().unwrap();
    writer.write_all(input.as_bytes()).unwrap();
    drop(writer);
    command.stdin(stdin).stdout(Stdio::null()).stderr(Stdio::null());
    time_operation(|| assert!(command.status().unwrap().success(), "{command:?}"))
}

pub fn time_operation<T>(operation: impl FnOnce() -> T) -> Duration {
    let start = Instant::now();
    operation();
    start.elapsed()
}

/// Runs the candidates in rotating order. Each returns its measured duration. A warm-up round is discarded.
pub fn measure_interleaved<const N: usize>(
    round_count: usize,
    candidates: [&mut dyn FnMut() -> Duration; N],
) -> [Timing; N] {
    let mut samples = [const { Vec::new() }; N];
    for round in 0..=round_count {
        for offset in 0..N {
            let index = (round + offset) % N;
            let duration = candidates[index]();
            samples[index].extend((round > 0).then_some(duration.as_secs_f64() * 1e3));
        }
    }
    samples.map(Timing)
}

pub enum Target {
    AtMost(f64),
    TimesAsFast(f64),
    /// The row is informational.
    None,
}

pub fn print_row(
    label: &str,
    measured: &dyn fmt::Display,
    baseline_label: &str,
    baseline: &dyn fmt::Display,
    ratio: f64,
    target: &Target,
) {
    let format_verdict = |is_met: bool| if is_met { "met" } else { "**missed**" };
    let (ratio, target) = match *target {
        Target::AtMost(limit) => (format!("{ratio:.3}"), format!("≤ {limit}: {}", format_verdict(ratio <= limit))),
        Target::TimesAsFast(min_speedup) => (
            format!("{:.1}× as fast", ratio.recip()),
            format!("≥ {min_speedup}×: {}", format_verdict(ratio.recip() >= min_speedup)),
        ),
        Target::None => (format!("{ratio:.3}"), String::new()),
    };
    println!("| {label} | {measured} | {baseline_label} | {baseline} | {ratio} | {target} |");
}

/// Prints the median of the per-round ratios, which cancels drift in the machine's speed.
pub fn print_comparison(label: &str, measured: &Timing, baseline_label: &str, baseline: &Timing, target: &Target) {
    let ratios: Vec<_> = measured.0.iter().zip(&baseline.0).map(|(measured, baseline)| measured / baseline).collect();
    print_row(label, measured, baseline_label, baseline, compute_quartile(&ratios, 2), target);
}
