//! A tool's arguments as a model sees them: one flat object, as short as possible.

use rmcp::model::JsonObject;
use schemars::JsonSchema;
use schemars::generate::SchemaSettings;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use crate::error::{Error, Result};

/// What `--brief` lists. The other arguments are still accepted.
const MAIN_ARGUMENTS: [&str; 8] = ["prompt", "message", "id", "folder", "base", "verify", "each", "offset"];

pub struct ToolSchema {
    properties: JsonObject,
    required: Vec<Value>,
}

impl ToolSchema {
    pub fn for_type<T: JsonSchema>() -> Self {
        let settings = SchemaSettings::draft2020_12().with(|settings| settings.inline_subschemas = true);
        let schema = settings.into_generator().into_root_schema_for::<T>().to_value();
        let mut properties = schema["properties"].as_object().cloned().unwrap_or_default();
        for property in properties.values_mut().filter_map(Value::as_object_mut) {
            property.retain(|key, _| !["default", "format", "minimum"].contains(&key.as_str()));
            // Some providers reject a list of types, and omitting an argument is equivalent to null.
            if let Some(first_type) = property.get("type").and_then(|types| types.get(0)).cloned() {
                property["type"] = first_type;
            }
        }
        Self { properties, required: schema["required"].as_array().cloned().unwrap_or_default() }
    }

    pub fn require_argument(&mut self, name: &str) {
        self.required.push(name.into());
    }

    pub fn to_json(&self, is_brief: bool) -> JsonObject {
        let mut properties = self.properties.clone();
        if is_brief {
            properties.retain(|name, _| MAIN_ARGUMENTS.contains(&name.as_str()));
            for property in properties.values_mut().filter_map(Value::as_object_mut) {
                property.remove("description");
            }
        }
        let required = (!self.required.is_empty()).then(|| ("required", json!(self.required)));
        let no_other_properties = (!is_brief).then_some(("additionalProperties", json!(false)));
        let fields = [("type", json!("object")), ("properties", properties.into())];
        fields
            .into_iter()
            .chain(required)
            .chain(no_other_properties)
            .map(|(key, value)| (key.to_owned(), value))
            .collect()
    }

    /// Serde cannot reject unknown fields beside flattened ones.
    pub fn reject_unknown_arguments(&self, arguments: &JsonObject) -> Result<()> {
        let Some(unknown_name) = arguments.keys().find(|name| !self.properties.contains_key(*name)) else {
            return Ok(());
        };
        let known_names: Vec<_> = self.properties.keys().map(String::as_str).collect();
        Err(Error::usage(format!(
            "There is no argument `{unknown_name}`. This tool takes: {}.",
            known_names.join(", ")
        ))
        .with_hint("Only the user can widen a job's sandbox, in their config or in a command that they type."))
    }
}

pub fn parse_arguments<T: DeserializeOwned>(mut arguments: JsonObject) -> Result<T> {
    arguments.retain(|_, value| !value.is_null());
    serde_json::from_value(arguments.into()).map_err(|error| Error::usage(format!("Wrong arguments: {error}.")))
}
