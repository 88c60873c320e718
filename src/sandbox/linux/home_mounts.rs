//! Replaces the home directory with a read-only tmpfs that contains only what commands may see.

use std::fs;
use std::io;
use std::os::unix::fs::symlink;
use std::path::Path;

use rustix::mount::{MountFlags, mount, mount_remount};

use super::job_mounts::{attach_mount, clone_mount, create_mount_point};
use crate::sandbox::HomeView;

/// Each visible path keeps the mounts below it, and their flags.
pub fn mount_home_view(view: &HomeView) -> io::Result<()> {
    let visible_paths = view.list_visible_roots().into_iter().map(|path| (path, path));
    let replaced_files = view.replaced_files.iter().map(|(path, copy_path)| (path.as_path(), copy_path.as_path()));
    let mut cloned_mounts = Vec::new();
    for (path, source) in visible_paths.chain(replaced_files).filter(|(_, source)| source.exists()) {
        cloned_mounts.push((path, source.is_dir(), clone_mount(source)?));
    }
    let mount_flags = MountFlags::NOSUID | MountFlags::NODEV;
    mount("tmpfs", &view.directory, "tmpfs", mount_flags, c"mode=755")?;
    let create_parent = |path: &Path| path.parent().map_or(Ok(()), fs::create_dir_all);
    for (link, target) in view.symlinks.iter().filter(|(link, _)| view.is_hidden(link)) {
        create_parent(link).and_then(|()| symlink(target, link))?;
    }
    for (path, is_directory, cloned_mount) in cloned_mounts {
        create_mount_point(path, is_directory)?;
        attach_mount(cloned_mount, path)?;
    }
    Ok(mount_remount(&view.directory, mount_flags | MountFlags::BIND | MountFlags::RDONLY, "")?)
}
