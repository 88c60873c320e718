//! `usage`.

use super::screen::Screen;
use super::table::render_table;
use super::units::{format_cost, format_tokens};
use crate::text::{format_count, format_name_list, sanitize_name, sanitize_text};
use crate::usage::{UsageGroup, UsageReport, UsageTotals};

const MAX_BAR_WIDTH: usize = 24;
const MAX_NAME_CHARACTERS: usize = 32;
const PARTIAL_BLOCKS: [&str; 8] = ["", "▏", "▎", "▍", "▌", "▋", "▊", "▉"];

/// Each table has at most `max_row_count` rows.
pub fn render_usage(report: &UsageReport, max_row_count: usize, screen: &Screen) -> String {
    let UsageTotals { job_count, usage, cost, .. } = report.total;
    if job_count == 0 {
        return "No job has used tokens.\n".into();
    }
    let mut sections = vec![format!(
        "{} tokens in {} · {} of input cached{}\n",
        format_tokens(usage.get_total()),
        format_count(job_count, "job"),
        format_hit_rate(&report.total),
        cost.map_or(String::new(), |cost| format!(" · cost {}", format_cost(cost)))
    )];
    let tables = [
        ("DAY", &report.days),
        ("MODEL", &report.models),
        ("KIND", &report.kinds),
        ("REPOSITORY", &report.repositories),
    ];
    sections.extend(tables.map(|(title, groups)| render_groups(title, groups, cost.is_some(), max_row_count, screen)));
    if cost.is_some() && !report.unpriced_models.is_empty() {
        let aliases = format_name_list(&Vec::from_iter(report.unpriced_models.iter().cloned()));
        sections.push(sanitize_text(&format!("The costs exclude models without [prices] in the config: {aliases}.\n")));
    }
    sections.join("\n")
}

fn render_groups(
    title: &str,
    groups: &[UsageGroup],
    shows_cost: bool,
    max_row_count: usize,
    screen: &Screen,
) -> String {
    let (visible_groups, hidden_groups) = groups.split_at(groups.len().min(max_row_count));
    let mut header = vec![title, "JOBS", "INPUT", "CACHED", "OUTPUT", "HIT RATE"];
    header.extend(shows_cost.then_some("COST"));
    let create_row = |UsageGroup { name, totals }: &UsageGroup| {
        let mut row = vec![shorten_name(name, screen), totals.job_count.to_string()];
        row.extend([totals.usage.input, totals.usage.cached_input, totals.usage.output].map(format_tokens));
        row.push(format_hit_rate(totals));
        row.extend(shows_cost.then(|| totals.cost.map_or("-".into(), format_cost)));
        row
    };
    let mut rows: Vec<_> = visible_groups.iter().map(create_row).collect();
    if let Some(screen_width) = screen.width {
        let table = render_table(screen, &header, rows.clone());
        let table_width = table.lines().map(console::measure_text_width).max().unwrap_or(0);
        let bar_width = screen_width.saturating_sub(table_width + 2).min(MAX_BAR_WIDTH);
        let max_total = visible_groups.iter().map(|group| group.totals.usage.get_total()).max().unwrap_or(0);
        header.push("");
        for (row, group) in rows.iter_mut().zip(visible_groups) {
            let bar = render_bar(group.totals.usage.get_total(), max_total, bar_width);
            row.push(screen.create_style().cyan().apply_to(bar).to_string());
        }
    }
    let mut table = render_table(screen, &header, rows);
    if !hidden_groups.is_empty() {
        table += &format!("… and {} more; --limit N shows them.\n", hidden_groups.len());
    }
    table
}

/// In a terminal a long name loses its start, because the end of a path identifies it.
fn shorten_name(name: &str, screen: &Screen) -> String {
    let name = sanitize_name(name);
    match name.chars().count().checked_sub(MAX_NAME_CHARACTERS).filter(|excess| *excess > 0 && screen.width.is_some()) {
        Some(excess_count) => ['…'].into_iter().chain(name.chars().skip(excess_count + 1)).collect(),
        None => name,
    }
}

fn format_hit_rate(totals: &UsageTotals) -> String {
    totals.cache_hit_rate.map_or("-".into(), |rate| format!("{:.0}%", rate * 100.0))
}

fn render_bar(value: u64, max_value: u64, width: usize) -> String {
    let eighth_count = (value as f64 / max_value.max(1) as f64 * (width * 8) as f64).ceil() as usize;
    "█".repeat(eighth_count / 8) + PARTIAL_BLOCKS[eighth_count % 8]
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::kimi::token_usage::TokenUsage;

    #[test]
    fn bars_appear_only_in_a_terminal_and_fit_its_width() {
        let groups = [("/a/very/long/path/to/some/\u{1b}[2Jrepository", 800), ("small", 1)].map(|(name, input)| {
            let usage = TokenUsage { input, ..TokenUsage::default() };
            UsageGroup {
                name: name.into(),
                totals: UsageTotals { job_count: 1, usage, cache_hit_rate: None, cost: None },
            }
        });
        let render =
            |width| render_groups("NAME", &groups, false, 9, &Screen { width, use_color: false, cwd: "/".into() });
        let table = render(Some(80));
        let lines: Vec<_> = table.lines().collect();
        assert!(lines[1].ends_with('█') && lines[2].ends_with(" ▏") && !table.contains('\u{1b}'), "{table}");
        assert!(console::measure_text_width(lines[1]) <= 80 && lines[1].contains("repository"));
        assert!(!render(None).contains('█') && render(None).contains("/a/very"));
    }
}
