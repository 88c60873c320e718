//! Loads the file of `ask --schema`.

use std::path::Path;

use serde_json::Value;

use super::attachments::{FileContent, load_file};
use super::request::RequestOrigin;
use crate::error::{Error, Result};
use crate::job::LaunchSpec;
use crate::schema::AnswerSchema;

/// The schema reaches the model, so the rules of an attachment apply to `path`.
pub fn load_schema(path: &Path, launch: &LaunchSpec, origin: &RequestOrigin) -> Result<Value> {
    let create_error =
        |cause: String| Error::usage(format!("The schema in {} cannot be used: {cause}", path.display()));
    let FileContent::Text(text) = load_file(path, launch, origin)? else {
        return Err(create_error("it is an image.".into()));
    };
    let schema = serde_json::from_str(&text).map_err(|error| create_error(format!("it is not JSON ({error}).")))?;
    AnswerSchema::compile(&schema).map_err(create_error)?;
    Ok(schema)
}
