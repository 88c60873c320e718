//! Reads a job's prompt from the arguments, stdin or a file.

use std::fs::File;
use std::io::{self, IsTerminal, Read};
use std::path::{Path, PathBuf};

use crate::error::{Error, Result};
use crate::plan::read_limited;
use crate::text::{self, DecodedText};

#[derive(clap::Args)]
pub struct PromptArgs {
    /// The job's text; `-` reads it from stdin
    #[arg(value_name = "PROMPT")]
    words: Vec<String>,
    /// Read the text from this file
    #[arg(long, value_name = "FILE", conflicts_with = "words")]
    prompt_file: Option<PathBuf>,
}

pub struct PromptInput {
    pub text: String,
    pub is_from_stdin: bool,
}

impl PromptArgs {
    pub fn is_given(&self) -> bool {
        self.prompt_file.is_some() || !self.words.is_empty()
    }

    /// For a word that the parser took for a job's id.
    pub fn prepend_word(&mut self, word: String) -> Result<()> {
        if self.prompt_file.is_some() {
            return Err(Error::usage(format!(
                "`{word}` is not a job's id, and --prompt-file already gives the prompt."
            )));
        }
        self.words.insert(0, word);
        Ok(())
    }

    /// Stdin is read only on request, or if a prompt is required and stdin is not a terminal.
    pub fn read_prompt(&self, cwd: &Path, is_required: bool) -> Result<PromptInput> {
        let read_stdin = || read_text(Ok(io::stdin()), "stdin").map(|text| PromptInput { text, is_from_stdin: true });
        match (&self.prompt_file, self.words.as_slice()) {
            (Some(path), _) if path.as_os_str() != "-" => {
                let text = read_text(File::open(cwd.join(path)), &path.to_string_lossy())?;
                Ok(PromptInput { text, is_from_stdin: false })
            }
            (Some(_), _) => read_stdin(),
            (None, [word]) if word == "-" => read_stdin(),
            (None, []) if is_required && !io::stdin().is_terminal() => read_stdin(),
            (None, words) => Ok(PromptInput { text: words.join(" "), is_from_stdin: false }),
        }
    }
}

fn read_text(source: io::Result<impl Read>, source_name: &str) -> Result<String> {
    let bytes = read_limited(source, source_name)?;
    let DecodedText { text: prompt, is_malformed } = text::decode_text_checked(&bytes);
    if is_malformed || prompt.contains('\0') {
        let line_number = text::get_line_number(&prompt, prompt.find(['\0', char::REPLACEMENT_CHARACTER]).unwrap_or(0));
        return Err(Error::usage(format!("The prompt in {source_name} is not UTF-8 text (line {line_number})."))
            .with_hint("Save it as UTF-8."));
    }
    Ok(prompt.into_owned())
}
