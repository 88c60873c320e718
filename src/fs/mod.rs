//! File system helpers. New files are private to the user, and writes are atomic where a reader could see them.

mod atomic_write;
mod copy_tree;
mod digest;
mod file_io;
mod lines;
mod mount_table;
mod paths;
pub mod temp_directory;
pub mod trusted_path;

pub use self::atomic_write::{write_atomically, write_atomically_unsynced};
pub use self::copy_tree::{CopyBudget, copy_file, mirror_tree};
pub use self::digest::{compute_digest, fingerprint_file};
pub use self::file_io::{
    create_private_directory, list_tree_metadata, lock_file, open_private_file, read_file_if_exists, read_regular_file,
    remove_directory_tree, write_embedded_file,
};
pub use self::lines::{BoundedLine, for_each_line};
pub use self::mount_table::{Mount, MountKind, MountTable};
pub use self::paths::{
    get_relative_path, is_python_environment, list_paths_excluding, list_symlinks, normalize_path, resolve_symlinks,
    resolve_symlinks_with, strip_root,
};
