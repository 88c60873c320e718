//! The options with which `diff`, `apply` and `undo` take a part of a job's changes.

use std::path::PathBuf;

use crate::client::ChangeSelection;

#[derive(clap::Args)]
pub struct SelectionArgs {
    /// Take only this file or directory, such as src/app.py; repeatable
    #[arg(long, value_name = "PATH")]
    path: Vec<PathBuf>,
    /// For a job with --attempts: take this one, such as 2 [default: the selected one]
    #[arg(long, value_name = "K")]
    attempt: Option<usize>,
}

impl SelectionArgs {
    pub fn to_selection(&self) -> ChangeSelection {
        ChangeSelection { attempt_number: self.attempt, paths: self.path.clone() }
    }
}
