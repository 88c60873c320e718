//! A chat completion request that the mock model received.

use serde_json::Value;

#[derive(Clone, Debug)]
pub struct ModelRequest {
    pub body_length: usize,
    pub body: Value,
}

impl ModelRequest {
    /// Returns the text of each message whose role is `role`.
    pub fn get_messages(&self, role: &str) -> Vec<String> {
        let extract_text = |message: &Value| match &message["content"] {
            Value::Array(parts) => parts.iter().filter_map(|part| part["text"].as_str()).collect(),
            content => content.as_str().unwrap_or_default().to_owned(),
        };
        self.body["messages"]
            .as_array()
            .into_iter()
            .flatten()
            .filter(|message| message["role"] == role)
            .map(extract_text)
            .collect()
    }

    /// Counts the assistant messages in the conversation so far.
    pub fn count_replies(&self) -> usize {
        self.get_messages("assistant").len()
    }

    /// Returns whether a system, user or tool message contains `text`.
    pub fn contains_text(&self, text: &str) -> bool {
        ["system", "user", "tool"].iter().flat_map(|role| self.get_messages(role)).any(|message| message.contains(text))
    }

    pub fn get_tool_names(&self) -> Vec<&str> {
        self.body["tools"]
            .as_array()
            .into_iter()
            .flatten()
            .filter_map(|tool| tool["function"]["name"].as_str())
            .collect()
    }
}
