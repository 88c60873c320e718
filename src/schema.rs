//! `ask --schema`: a JSON Schema, and the check of an answer against it.

use boon::{CompileError, Compiler, SchemaIndex, Schemas, UrlLoader, ValidationError};
use pulldown_cmark::{Event, Parser, Tag};
use serde_json::Value;

use crate::text::{MAX_LISTED_NAMES, truncate_list, truncate_to_line};

/// Hierarchical, so that a relative reference resolves and is then refused like any other.
const SCHEMA_URL: &str = "file:///schema.json";
const MAX_ERROR_WIDTH: usize = 300;

pub struct AnswerSchema {
    schemas: Schemas,
    index: SchemaIndex,
}

/// The validator has the drafts' meta-schemas built in, and would read any other `file:` reference.
struct RefusingLoader;

impl UrlLoader for RefusingLoader {
    fn load(&self, _url: &str) -> Result<Value, Box<dyn std::error::Error>> {
        Err("references to other documents are off, so copy the definition into `$defs`".into())
    }
}

impl AnswerSchema {
    /// Without `$schema` it is draft 2020-12. The error is the reason why `schema` cannot be used.
    pub fn compile(schema: &Value) -> Result<Self, String> {
        let (mut compiler, mut schemas) = (Compiler::new(), Schemas::new());
        compiler.use_loader(Box::new(RefusingLoader));
        compiler.enable_format_assertions();
        compiler.add_resource(SCHEMA_URL, schema.clone()).map_err(describe_compile_error)?;
        let index = compiler.compile(SCHEMA_URL, &mut schemas).map_err(describe_compile_error)?;
        Ok(Self { schemas, index })
    }

    /// Returns the JSON in `answer` as the model wrote it, so that numbers keep their digits, or else what is wrong.
    pub fn validate_answer(&self, answer: &str) -> Result<String, Vec<String>> {
        let parse = |json: &str| serde_json::from_str::<Value>(json).map(|value| (json.trim().to_owned(), value));
        let result =
            parse(answer).or_else(|error| find_only_code_block(answer).map_or(Err(error), |json| parse(&json)));
        let (json, value) = result.map_err(|error| vec![format!("the answer is not JSON: {error}")])?;
        self.schemas.validate(&value, self.index).map(|()| json).map_err(|error| list_errors(&error))
    }
}

fn describe_compile_error(error: CompileError) -> String {
    match error {
        CompileError::ValidationError { src, .. } => list_errors(&src).join("; "),
        error => format!("{error:#}").replace(SCHEMA_URL, "").replace("file:///", ""),
    }
}

/// With several blocks it is unclear which is the answer.
fn find_only_code_block(markdown: &str) -> Option<String> {
    let (mut blocks, mut is_in_block) = (Vec::<String>::new(), false);
    for event in Parser::new(markdown) {
        match event {
            Event::Start(Tag::CodeBlock(_)) => {
                is_in_block = true;
                blocks.push(String::new());
            }
            Event::Text(text) if is_in_block => blocks.last_mut()?.push_str(&text),
            _ => is_in_block = false,
        }
    }
    blocks.pop().filter(|_| blocks.is_empty())
}

/// Lists the innermost causes, each with the JSON pointer of its value.
fn list_errors(error: &ValidationError) -> Vec<String> {
    let (mut pending, mut lines) = (vec![error], Vec::new());
    while let Some(error) = pending.pop() {
        pending.extend(error.causes.iter().rev());
        let describe =
            || truncate_to_line(&format!("at '{}': {}", error.instance_location, error.kind), MAX_ERROR_WIDTH);
        lines.extend(error.causes.is_empty().then(describe));
    }
    truncate_list(lines.into_iter(), MAX_LISTED_NAMES).collect()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn create_schema() -> AnswerSchema {
        let schema = json!({
            "type": "object",
            "required": ["n"],
            "properties": { "n": { "$ref": "#/$defs/count" }, "day": { "format": "date" } },
            "$defs": { "count": { "type": "number" } },
        });
        AnswerSchema::compile(&schema).unwrap()
    }

    #[test]
    fn json_is_taken_from_the_whole_answer_or_its_only_code_block() {
        let json = r#"{"n": 123456789012345678901234567890.10}"#;
        for answer in [format!(" {json}\n"), format!("Here:\r\n\r\n```json\r\n{json}\r\n```\r\nDone.")] {
            assert_eq!(create_schema().validate_answer(&answer).unwrap(), json);
        }
        for answer in [format!("```\n{json}\n```\n```\n{json}\n```"), format!("Not {json}"), "{'n': 1}".into()] {
            assert!(create_schema().validate_answer(&answer).unwrap_err()[0].contains("not JSON"), "{answer}");
        }
    }

    #[test]
    fn each_error_names_its_value() {
        let mut errors = create_schema().validate_answer(r#"{"n": "1", "day": "today"}"#).unwrap_err();
        errors.sort();
        assert!(errors[0].starts_with("at '/day': ") && errors[1].starts_with("at '/n': "), "{errors:?}");
    }

    #[test]
    fn other_documents_are_never_loaded() {
        let file = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(&file, "{}").unwrap();
        let url = format!("file://{}", file.path().display());
        let mut default_compiler = Compiler::new();
        default_compiler.add_resource(SCHEMA_URL, json!({ "$ref": url })).unwrap();
        assert!(default_compiler.compile(SCHEMA_URL, &mut Schemas::new()).is_ok());

        for schema in [json!({ "$ref": url }), json!({ "$schema": url }), json!({ "$ref": "other.json" })] {
            assert!(AnswerSchema::compile(&schema).err().unwrap().contains("other documents are off"), "{schema}");
        }
        assert!(AnswerSchema::compile(&json!({ "$schema": "http://json-schema.org/draft-07/schema#" })).is_ok());
    }
}
