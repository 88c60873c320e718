//! Short forms of quantities.

/// 950, 5.2k, 1.3M.
pub fn format_tokens(token_count: u64) -> String {
    match token_count {
        ..1000 => token_count.to_string(),
        1000..999_950 => format!("{:.1}k", token_count as f64 / 1e3),
        _ => format!("{:.1}M", token_count as f64 / 1e6),
    }
}

/// Two decimals, or four for an amount that would otherwise lose most of its value.
pub fn format_cost(cost: f64) -> String {
    format!("{cost:.*}", if cost > 0.0 && cost < 0.1 { 4 } else { 2 })
}

/// 40s, 12m, 3h, 9d.
pub fn format_duration(seconds: i64) -> String {
    let units = [(86_400, "d"), (3600, "h"), (60, "m")];
    let (unit_seconds, suffix) =
        units.into_iter().find(|(unit_seconds, _)| seconds >= *unit_seconds).unwrap_or((1, "s"));
    format!("{}{suffix}", seconds.max(0) / unit_seconds)
}

/// 0:07, 12:30, 95:00.
pub fn format_clock(seconds: i64) -> String {
    format!("{}:{:02}", seconds.max(0) / 60, seconds.max(0) % 60)
}

/// 40ms, 2.1s, 3m 05s.
pub fn format_milliseconds(milliseconds: u64) -> String {
    match milliseconds {
        ..1000 => format!("{milliseconds}ms"),
        1000..60_000 => format!("{}.{}s", milliseconds / 1000, milliseconds % 1000 / 100),
        _ => format!("{}m {:02}s", milliseconds / 60_000, milliseconds / 1000 % 60),
    }
}
