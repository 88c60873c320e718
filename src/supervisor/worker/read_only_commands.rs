//! Gives the commands of a read-only job their sandbox.

use std::path::PathBuf;

use tokio::sync::OnceCell;
use tokio::task::spawn_blocking;

use crate::error::{Context, Result};
use crate::job::LaunchSpec;
use crate::sandbox::InnerSandbox;
use crate::supervisor::environment::JobPaths;

/// The sandbox is built for the first command, because that searches the workspace and many jobs run none.
#[derive(Default)]
pub struct ReadOnlyCommands(OnceCell<InnerSandbox>);

impl ReadOnlyCommands {
    pub(super) async fn get_sandbox(
        &self,
        launch: &LaunchSpec,
        paths: JobPaths,
        withheld_paths: &[PathBuf],
    ) -> Result<InnerSandbox> {
        let create_sandbox = async || {
            let (launch, withheld_paths) = (launch.clone(), withheld_paths.to_vec());
            let task = spawn_blocking(move || paths.create_read_only_sandbox(&launch, &withheld_paths));
            task.await.with_context("prepare the command sandbox")?
        };
        self.0.get_or_try_init(create_sandbox).await.cloned()
    }

    pub(super) fn explain_denial(&self, output: &str) -> Option<String> {
        self.0.get()?.explain_denial(output)
    }
}
