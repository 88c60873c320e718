//! Measures the secret detector on source trees: `cargo run --release --example measure_masking DIRECTORY...`
//!
//! Prints each line that it would mask, and then the totals.

use std::path::PathBuf;
use std::time::{Duration, Instant};

use kimi_companion::secrets::{MASK, mask_secrets};

const SOURCE_EXTENSIONS: &str = "rs js mjs cjs ts py go c h java rb sh json toml yml yaml xml md";

/// The shortest of three runs excludes most of the time that other processes take.
fn measure_shortest_duration(text: &str) -> Duration {
    let measure_duration = |_| {
        let start_time = Instant::now();
        std::hint::black_box(mask_secrets(text));
        start_time.elapsed()
    };
    (0..3).map(measure_duration).min().unwrap_or_default()
}

fn main() {
    let mut paths: Vec<_> = std::env::args_os().skip(1).map(PathBuf::from).collect();
    let (mut line_count, mut byte_count, mut masked_count, mut duration) = (0, 0, 0, Duration::ZERO);
    while let Some(path) = paths.pop() {
        let entries = path.read_dir().into_iter().flatten().flatten();
        paths.extend(entries.map(|entry| entry.path()).filter(|path| !path.is_symlink()));
        let is_source =
            SOURCE_EXTENSIONS.split(' ').any(|extension| path.extension().is_some_and(|it| it == extension));
        let Some(text) = is_source.then(|| std::fs::read_to_string(&path).ok()).flatten() else { continue };
        let masked_text = mask_secrets(&text);
        duration += measure_shortest_duration(&text);
        (line_count, byte_count) = (line_count + text.lines().count(), byte_count + text.len());
        for (line, masked_line) in
            text.lines().zip(masked_text.lines()).filter(|(line, masked_line)| line != masked_line)
        {
            let start = line.floor_char_boundary(masked_line.find(MASK).unwrap_or(0).saturating_sub(40));
            println!("{}: {}", path.display(), line[start..].chars().take(100).collect::<String>().trim());
            masked_count += 1;
        }
    }
    let megabytes = byte_count as f64 / 1e6;
    println!(
        "{masked_count} of {line_count} lines masked; {megabytes:.0} MB at {:.0} MB/s",
        megabytes / duration.as_secs_f64()
    );
}
