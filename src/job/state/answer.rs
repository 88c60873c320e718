//! Until the model has answered, all of its text stands in for the answer.

const MAX_PARTIAL_ANSWER_BYTES: usize = 1 << 20;

pub fn append_text(answer: &mut String, text: &str) {
    if answer.len() < MAX_PARTIAL_ANSWER_BYTES {
        answer.extend([if answer.is_empty() { "" } else { "\n\n" }, text]);
    }
}
