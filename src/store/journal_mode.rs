//! WAL needs memory that all processes share, which a network file system does not give to other machines.

use std::path::Path;

use rusqlite::Connection;

/// The `statfs` types of NFS, SMB, CIFS, SMB2, Ceph, AFS, kAFS, Coda, 9P, GFS2, OCFS2, Lustre, GPFS, BeeGFS and FUSE,
/// which stands for sshfs, GlusterFS and the shared directories of virtual machines.
#[cfg(target_os = "linux")]
const NETWORK_FILE_SYSTEM_TYPES: [u32; 15] = [
    0x6969,
    0x517B,
    0xFF53_4D42,
    0xFE53_4D42,
    0x00C3_6400,
    0x5346_414F,
    0x6B41_4653,
    0x7375_7245,
    0x0102_1997,
    0x0116_1970,
    0x7461_636F,
    0x0BD0_0BD0,
    0x4750_4653,
    0x1983_0326,
    0x6573_5546,
];

pub fn is_on_network_file_system(path: &Path) -> bool {
    let Ok(file_system) = rustix::fs::statfs(path) else { return false };
    #[cfg(target_os = "linux")]
    return NETWORK_FILE_SYSTEM_TYPES.contains(&(file_system.f_type as u32));
    #[cfg(target_os = "macos")]
    return file_system.f_flags & nix::libc::MNT_LOCAL.cast_unsigned() == 0;
}

/// For a new database.
pub fn select_journal_mode(connection: &Connection, is_on_network: bool) -> rusqlite::Result<()> {
    connection.pragma_update(None, "journal_mode", if is_on_network { "DELETE" } else { "WAL" })
}

/// For each connection. A database that an earlier release created, or that was moved, leaves WAL mode here.
pub fn configure_journal(connection: &Connection, is_on_network: bool) -> rusqlite::Result<()> {
    if is_on_network {
        // It fails while another process has the database open. The next connection tries again.
        let _ = select_journal_mode(connection, true);
    }
    let journal_mode: String = connection.pragma_query_value(None, "journal_mode", |row| row.get(0))?;
    // Only with WAL does NORMAL rule out corruption after a power failure.
    connection.pragma_update(None, "synchronous", if journal_mode == "wal" { "NORMAL" } else { "FULL" })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_database_on_a_network_file_system_leaves_wal_mode_and_keeps_its_rows() {
        let directory = tempfile::tempdir().unwrap();
        let path = directory.path().join("jobs.db");
        let connect = |is_on_network| {
            let connection = Connection::open(&path).unwrap();
            configure_journal(&connection, is_on_network).unwrap();
            connection
        };
        let read_mode = |connection: Connection| -> String {
            connection.query_row("SELECT journal_mode FROM pragma_journal_mode, rows", [], |row| row.get(0)).unwrap()
        };
        let connection = connect(false);
        select_journal_mode(&connection, false).unwrap();
        connection.execute_batch("CREATE TABLE rows AS SELECT 1").unwrap();
        assert_eq!(read_mode(connection), "wal");
        assert_eq!(read_mode(connect(true)), "delete");
        assert!(!directory.path().join("jobs.db-shm").exists());
        assert!(!is_on_network_file_system(Path::new("/dev")));
    }
}
