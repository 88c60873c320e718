//! Totals by day, model, kind and repository. The field names are public.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use jiff::tz::TimeZone;
use serde::Serialize;

use crate::config::ModelPrices;
use crate::kimi::token_usage::TokenUsage;
use crate::store::UsageRecord;

#[derive(Serialize)]
pub struct UsageReport {
    pub total: UsageTotals,
    /// Newest first. The other lists have the largest total first.
    pub days: Vec<UsageGroup>,
    pub models: Vec<UsageGroup>,
    pub kinds: Vec<UsageGroup>,
    pub repositories: Vec<UsageGroup>,
    /// The models whose tokens no `cost` includes.
    pub unpriced_models: BTreeSet<String>,
}

#[derive(Serialize)]
pub struct UsageGroup {
    pub name: String,
    #[serde(flatten)]
    pub totals: UsageTotals,
}

#[derive(Serialize)]
pub struct UsageTotals {
    #[serde(rename = "jobs")]
    pub job_count: usize,
    #[serde(flatten)]
    pub usage: TokenUsage,
    /// The share of all input tokens that came from the cache. `None` without input.
    pub cache_hit_rate: Option<f64>,
    /// `None` if no model of the group has prices.
    pub cost: Option<f64>,
}

/// What one job has used of one model.
#[derive(Clone, Copy)]
struct ModelUsage<'a> {
    record: &'a UsageRecord,
    alias: &'a str,
    usage: TokenUsage,
    cost: Option<f64>,
}

/// A job counts toward the day on which it started, in `time_zone`.
pub fn build_report(
    records: &[UsageRecord],
    prices: &BTreeMap<String, ModelPrices>,
    time_zone: &TimeZone,
) -> UsageReport {
    let mut entries = Vec::new();
    for record in records {
        for (alias, &usage) in &record.usage_by_model {
            let cost =
                prices.get(alias).map(|prices| prices.compute_cost(usage.input, usage.cached_input, usage.output));
            entries.push(ModelUsage { record, alias, usage, cost });
        }
    }
    let group_by_size = |get_name: fn(&ModelUsage) -> String| {
        let mut groups = group_entries(&entries, get_name);
        groups.sort_by_key(|group| Reverse(group.totals.usage.get_total()));
        groups
    };
    let mut days = group_entries(&entries, |entry| time_zone.to_datetime(entry.record.created_at).date().to_string());
    days.reverse();
    UsageReport {
        total: sum_entries(&entries),
        days,
        models: group_by_size(|entry| entry.alias.to_owned()),
        kinds: group_by_size(|entry| entry.record.kind.to_string()),
        repositories: group_by_size(|entry| entry.record.workspace.display().to_string()),
        unpriced_models: entries.iter().filter(|entry| entry.cost.is_none()).map(|entry| entry.alias.into()).collect(),
    }
}

fn group_entries(entries: &[ModelUsage], get_name: impl Fn(&ModelUsage) -> String) -> Vec<UsageGroup> {
    let mut groups = BTreeMap::<_, Vec<_>>::new();
    entries.iter().for_each(|entry| groups.entry(get_name(entry)).or_default().push(*entry));
    groups.into_iter().map(|(name, entries)| UsageGroup { name, totals: sum_entries(&entries) }).collect()
}

fn sum_entries(entries: &[ModelUsage]) -> UsageTotals {
    let usage: TokenUsage = entries.iter().map(|entry| entry.usage).sum();
    let input_count = usage.input as f64 + usage.cached_input as f64;
    let cost = entries.iter().filter_map(|entry| entry.cost).reduce(|sum, cost| sum + cost);
    UsageTotals {
        // The entries of a job are adjacent.
        job_count: entries.chunk_by(|first, second| std::ptr::eq(first.record, second.record)).count(),
        usage,
        cache_hit_rate: (input_count > 0.0).then(|| usage.cached_input as f64 / input_count),
        // Rounded, so that it does not depend on the order of the additions.
        cost: cost.map(|cost| (cost * 1e6).round() / 1e6),
    }
}

#[cfg(test)]
mod tests {
    use jiff::tz::offset;
    use uuid::Uuid;

    use super::*;
    use crate::job::JobKind;

    #[test]
    fn days_are_local_and_a_job_with_two_models_counts_once() {
        let usage = TokenUsage { input: 30, cached_input: 10, output: 5 };
        let records = ["2027-01-01T10:00:00Z", "2027-01-01T20:00:00Z"].map(|time| UsageRecord {
            id: Uuid::new_v4(),
            created_at: time.parse().unwrap(),
            kind: JobKind::Swarm,
            workspace: "/project".into(),
            usage_by_model: [("lead".into(), usage), ("child".into(), usage)].into(),
        });
        let list_days = |hours| {
            let days = build_report(&records, &BTreeMap::new(), &TimeZone::fixed(offset(hours))).days;
            days.into_iter().map(|day| format!("{} {}", day.name, day.totals.job_count)).collect::<Vec<_>>()
        };
        assert_eq!(list_days(0), ["2027-01-01 2"]);
        assert_eq!(list_days(8), ["2027-01-02 1", "2027-01-01 1"]);
    }
}
