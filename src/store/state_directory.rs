//! Checks that the directories in which jobs keep their state can be written.

use std::path::Path;

use nix::unistd::{AccessFlags, access};

use crate::config::directories::{Directories, get_unwritable_state_hint};
use crate::error::{Context, Error, Result};
use crate::fs::create_private_directory;

/// Asks the kernel, because a host's environment variables do not show whether its sandbox is in force.
pub fn require_writable_state(directories: &Directories) -> Result<()> {
    let require_writable =
        |path: &Path| access(path, AccessFlags::W_OK).with_context(format_args!("write {}", path.display()));
    let store_directory = directories.get_store_directory();
    create_private_directory(&store_directory)
        .and_then(|()| require_writable(&store_directory))
        .and_then(|()| if directories.kimi_home.exists() { require_writable(&directories.kimi_home) } else { Ok(()) })
        .map_err(|error| Error::not_ready(error.message).with_hint(get_unwritable_state_hint()))
}
