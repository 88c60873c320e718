//! The result of `--verify`.

use crate::job::Verification;
use crate::text::{format_count, format_name_list, sanitize_text};

const MAX_OUTPUT_LINES: usize = 60;

pub fn render_verification(verification: &Verification) -> String {
    let Verification { command, passed, exit_code, output_tail, changed_tests, .. } = verification;
    let mut lines = Vec::new();
    if *passed {
        lines.push(format!("Verified: `{command}` passed."));
    } else {
        let status = exit_code.map(|code| format!(" with exit {code}")).unwrap_or_default();
        let output_lines: Vec<_> = output_tail.trim_end().lines().collect();
        let omitted_count = output_lines.len().saturating_sub(MAX_OUTPUT_LINES);
        lines.push(format!("`{command}` failed{status}{}", if output_lines.is_empty() { "." } else { ":" }));
        lines.extend((omitted_count > 0).then(|| format!("[--json has {} more]", format_count(omitted_count, "line"))));
        lines.extend(output_lines[omitted_count..].iter().map(|&line| line.to_owned()));
    }
    if !changed_tests.is_empty() {
        let names: Vec<_> = changed_tests.iter().map(|test| format!("{} ({})", test.path, test.change)).collect();
        lines.push(format!("The job changed tests, so check them in the diff: {}", format_name_list(&names)));
    }
    sanitize_text(&lines.join("\n"))
}
