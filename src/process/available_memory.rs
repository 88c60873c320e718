//! How much memory a new process could use without swapping.

/// The lower of the machine's figure and that of each control group above this process, in bytes.
#[cfg(target_os = "linux")]
pub fn get_available_memory() -> Option<u64> {
    use std::fs::read_to_string;
    use std::path::Path;

    let find_number = |text: &str, label: &str| -> Option<u64> {
        text.lines().find_map(|line| line.strip_prefix(label))?.split_whitespace().next()?.parse().ok()
    };
    let machine_bytes = find_number(&read_to_string("/proc/meminfo").ok()?, "MemAvailable:")? << 10;
    let groups = read_to_string("/proc/self/cgroup").unwrap_or_default();
    let group = groups.lines().find_map(|line| line.strip_prefix("0::/")).unwrap_or_default();
    let get_group_bytes = |group: &Path| {
        let read_file = |name| read_to_string(Path::new("/sys/fs/cgroup").join(group).join(name)).ok();
        // The page cache counts toward the limit too, but is given back.
        Some(
            find_number(&read_file("memory.max")?, "")?
                .saturating_sub(find_number(&read_file("memory.stat")?, "anon ")?),
        )
    };
    Path::new(group).ancestors().filter_map(get_group_bytes).chain([machine_bytes]).min()
}

#[cfg(target_os = "macos")]
pub fn get_available_memory() -> Option<u64> {
    let mut system = sysinfo::System::new().ok()?;
    system.refresh_memory();
    Some(system.available_memory())
}
