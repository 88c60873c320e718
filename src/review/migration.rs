//! Converts a review of plan format 1, which stored the whole text of each working tree file in `kept_texts`.

use std::collections::BTreeMap;

use serde::Deserialize;
use serde_json::Value;

use super::file_snapshot::FileSnapshot;
use super::spec::ReviewSpec;
use crate::error::{Context, Result};

#[derive(Deserialize)]
struct ReviewSpecV1 {
    kept_texts: BTreeMap<String, String>,
    #[serde(flatten)]
    spec: ReviewSpec,
}

/// `value` is the `task.review.prepared` object of a format 1 plan.
pub fn migrate_spec_v1(value: Value) -> Result<ReviewSpec> {
    let ReviewSpecV1 { kept_texts, spec } = serde_json::from_value(value).with_context("read the stored review")?;
    let file_snapshots = kept_texts.into_iter().map(|(path, text)| (path, FileSnapshot::capture_all(&text))).collect();
    Ok(ReviewSpec { file_snapshots, ..spec })
}
