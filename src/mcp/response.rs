//! Tool results. Some hosts show their model the text and others the structured content, so each is complete.

use std::path::Path;

use rmcp::model::{CallToolResult, ContentBlock};
use serde::Serialize;
use serde_json::{Value, json};

use crate::error::{Context, Error, Result};
use crate::job::{Job, JobStatus};
use crate::render::{self, Screen};

/// Tells a host's model what to do with a job's result.
pub const RESULT_GUIDANCE: &str = include_str!("result_guidance.md");
/// The largest JSON that no known host truncates, minus room for the other fields of a page.
const MAX_PAGE_BYTES: usize = 34_000;

pub fn create_result(text: String, document: &impl Serialize) -> Result<CallToolResult> {
    let mut result = CallToolResult::success(vec![ContentBlock::text(text)]);
    result.structured_content = Some(serde_json::to_value(document).with_context("write JSON")?);
    Ok(result)
}

pub fn create_error_result(error: &Error) -> CallToolResult {
    let mut result = CallToolResult::error(vec![ContentBlock::text(render::job::render_error("error", error))]);
    result.structured_content = Some(json!({ "id": null, "status": JobStatus::Failed, "error": error }));
    result
}

/// The job's document, with the warnings and next steps that the command line prints.
pub fn create_job_result(job: &Job, cwd: &Path, offset: usize) -> Result<CallToolResult> {
    let (status, mut diagnostics) = (job.summary.phase.get_status(), render::job::render_diagnostics(job));
    let mut text = String::new();
    if job.is_running() {
        // The last diagnostic tells how to wait on the command line.
        diagnostics.pop();
        diagnostics
            .push(format!("Job {0} is running. For its result, call kimi_wait with id {0}.", job.get_short_id()));
    } else {
        text = render::job::render_result(job, &Screen::for_plain_text(cwd)) + "\n";
        diagnostics.push(RESULT_GUIDANCE.trim_end().to_owned());
    }
    text.extend(diagnostics.iter().map(|diagnostic| format!("{diagnostic}\n")));
    text += &render::job::render_summary(job);
    let mut document = json!(job);
    let alerts = job.details.change_report.iter().flat_map(render::changes::render_alerts);
    document["remarks"] = alerts.chain(diagnostics).collect();
    if job.details.review.is_some() && status == JobStatus::Completed {
        // It is the JSON that `review` was parsed from.
        document["answer"] = json!("");
    }
    let mut result = create_paged_result(&text, &document, job, "kimi_result", offset)?;
    result.is_error = Some(status == JobStatus::Failed);
    Ok(result)
}

/// The whole result if it fits. Otherwise the page of `text` at `offset`, and how to get the next one from `tool`.
pub fn create_paged_result(
    text: &str,
    document: &Value,
    job: &Job,
    tool: &str,
    offset: usize,
) -> Result<CallToolResult> {
    let page = truncate_to_page(
        text.get(offset..).ok_or_else(|| Error::usage(format!("No part starts at offset {offset}.")))?,
    );
    if page.len() == text.len() && document.to_string().len() <= MAX_PAGE_BYTES {
        return create_result(text.to_owned(), document);
    }
    let next_offset = Some(offset + page.len()).filter(|&next_offset| next_offset < text.len());
    let footer = next_offset.map(|next_offset| {
        let (id, total_bytes) = (job.get_short_id(), text.len());
        format!(
            "\n[{next_offset} of {total_bytes} bytes. For the rest, call {tool} with id {id} and offset {next_offset}.]"
        )
    });
    let page = format!("{page}{}", footer.unwrap_or_default());
    let document = json!({ "id": job.summary.id, "status": job.summary.phase.get_status(), "text": page, "next_offset": next_offset });
    create_result(page, &document)
}

/// Counts each character at its length in a JSON string.
fn truncate_to_page(text: &str) -> &str {
    let mut json_bytes = 0;
    let exceeds_page = |character: char| {
        json_bytes += match character {
            '"' | '\\' | '\n' | '\r' | '\t' => 2,
            '\0'..' ' => 6,
            _ => character.len_utf8(),
        };
        json_bytes > MAX_PAGE_BYTES
    };
    &text[..text.find(exceeds_page).unwrap_or(text.len())]
}
