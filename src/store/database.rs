//! Opens the SQLite file, and handles one that is missing, corrupt, older or newer.

use std::cell::RefCell;
use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use rusqlite::config::DbConfig;
use rusqlite::{Connection, Transaction, TransactionBehavior};

use super::journal_mode::{configure_journal, is_on_network_file_system, select_journal_mode};
use super::schema::FORMAT_VERSION;
use super::{migration, schema};
use crate::config::directories::get_unwritable_state_hint;
use crate::error::{Context, Error, Result};
use crate::fs::{create_private_directory, lock_file, open_private_file};
use crate::job::get_current_time;

pub const DEFAULT_BUSY_TIMEOUT: Duration = Duration::from_secs(60);

pub struct Database {
    path: PathBuf,
    jobs_directory: PathBuf,
    report_warning: fn(&str),
    open_connection: RefCell<Option<OpenConnection>>,
}

struct OpenConnection {
    connection: Connection,
    /// Shows whether another process has replaced the file since.
    inode: Option<u64>,
}

#[derive(Debug, thiserror::Error)]
enum DatabaseError {
    #[error(transparent)]
    Sqlite(#[from] rusqlite::Error),
    #[error(transparent)]
    Other(#[from] Error),
}

impl DatabaseError {
    fn is_corruption(&self) -> bool {
        use rusqlite::ErrorCode::{DatabaseCorrupt, NotADatabase};
        matches!(self, Self::Sqlite(error) if matches!(error.sqlite_error_code(), Some(DatabaseCorrupt | NotADatabase)))
    }
}

fn get_inode(path: &Path) -> Option<u64> {
    path.metadata().ok().map(|metadata| metadata.ino())
}

impl Database {
    pub fn new(path: PathBuf, jobs_directory: PathBuf, report_warning: fn(&str)) -> Self {
        Self { path, jobs_directory, report_warning, open_connection: RefCell::new(None) }
    }

    /// True if no job was ever stored, in which case a read must not create the database.
    pub fn is_unused(&self) -> bool {
        !self.path.exists() && !self.jobs_directory.exists()
    }

    /// If the file is corrupt, it is renamed and `query` runs again on a rebuilt database.
    pub fn run_query<T>(&self, query: impl Fn(&mut Connection) -> rusqlite::Result<T>) -> Result<T> {
        let inode = get_inode(&self.path);
        let try_query = || -> Result<T, DatabaseError> {
            let mut slot = self.open_connection.borrow_mut();
            let reusable = slot.take().filter(|open| open.inode == get_inode(&self.path));
            Ok(query(&mut slot.insert(reusable.map_or_else(|| self.connect(), Ok)?).connection)?)
        };
        let result = match try_query() {
            Err(error) if error.is_corruption() => self.rename_corrupt_file(inode).map(|()| try_query())?,
            result => result,
        };
        result.or_else(|error| match error {
            DatabaseError::Sqlite(error) => {
                Err(error).with_context(format_args!("use the job store {}", self.path.display()))
            }
            DatabaseError::Other(error) => Err(error),
        })
    }

    /// Waits up to `busy_timeout` for the write lock.
    pub fn run_transaction<T>(
        &self,
        busy_timeout: Duration,
        write: impl Fn(&Transaction) -> rusqlite::Result<T>,
    ) -> Result<T> {
        self.run_query(|connection| {
            connection.busy_timeout(busy_timeout)?;
            let transaction = Transaction::new_unchecked(connection, TransactionBehavior::Immediate);
            connection.busy_timeout(DEFAULT_BUSY_TIMEOUT)?;
            let transaction = transaction?;
            let value = write(&transaction)?;
            transaction.commit().map(|()| value)
        })
    }

    /// `busy_timeout` does not apply to the switch to WAL mode, so a file lock serializes changes to the schema.
    fn lock_schema(&self) -> Result<fs::File> {
        lock_file(&self.path.with_extension("lock"))
    }

    fn connect(&self) -> Result<OpenConnection, DatabaseError> {
        if !self.path.exists() {
            self.create_empty_file()?;
        }
        let inode = get_inode(&self.path);
        let mut connection = Connection::open(&self.path)?;
        connection.busy_timeout(DEFAULT_BUSY_TIMEOUT)?;
        // A checkpoint on close would slow every reader down, and block the others.
        connection.set_db_config(DbConfig::SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, true)?;
        let version = self.read_format_version(&connection)?;
        configure_journal(&connection, is_on_network_file_system(&self.path))?;
        if version < FORMAT_VERSION {
            match self.upgrade_format(&mut connection) {
                // The rows can be used as they are, on a full or read-only disk too. The next command tries again.
                Err(DatabaseError::Other(error)) if version > 0 => (self.report_warning)(&format!("warning: {error}")),
                result => result?,
            }
        }
        Ok(OpenConnection { connection, inode })
    }

    fn create_empty_file(&self) -> Result<()> {
        create_private_directory(self.path.parent().expect("the file is in the store directory"))
            .map_err(|error| error.with_hint(get_unwritable_state_hint()))?;
        let _schema_lock = self.lock_schema()?;
        if !self.path.exists() {
            // Processes that still have the deleted database open would share these files with the new one.
            list_side_files(&self.path).iter().for_each(|path| _ = fs::remove_file(path));
            // SQLite gives its side files the mode of this file.
            open_private_file(&self.path)?;
        }
        Ok(())
    }

    fn upgrade_format(&self, connection: &mut Connection) -> Result<(), DatabaseError> {
        let _schema_lock = self.lock_schema()?;
        match self.read_format_version(connection)? {
            0 => {
                let is_on_network = is_on_network_file_system(&self.path);
                select_journal_mode(connection, is_on_network)?;
                configure_journal(connection, is_on_network)?;
                schema::create_database(connection, &self.jobs_directory)?;
            }
            1 => migration::migrate_from_v1(connection, &self.jobs_directory)?,
            _ => {}
        }
        Ok(())
    }

    fn read_format_version(&self, connection: &Connection) -> Result<u32, DatabaseError> {
        let version = connection.pragma_query_value(None, "user_version", |row| row.get(0))?;
        if version <= FORMAT_VERSION {
            return Ok(version);
        }
        let message = format!(
            "The job store {} was written by a newer kimi-companion (format {version}; this version reads up to \
             {FORMAT_VERSION}).",
            self.path.display()
        );
        Err(Error::not_ready(message).with_hint("It was left untouched. Upgrade kimi-companion.").into())
    }

    fn rename_corrupt_file(&self, corrupt_inode: Option<u64>) -> Result<()> {
        self.open_connection.take();
        let _schema_lock = self.lock_schema()?;
        if get_inode(&self.path) != corrupt_inode {
            return Ok(());
        }
        let backup_path = self.path.with_extension(format!("corrupt-{}", get_current_time().as_second()));
        for (side_file, backup) in list_side_files(&self.path).iter().zip(list_side_files(&backup_path)) {
            let _ = fs::rename(side_file, backup);
        }
        fs::rename(&self.path, &backup_path).with_context("rename the corrupt job store")?;
        (self.report_warning)(&format!(
            "The job store was corrupt. It is kept as {}, and was rebuilt from the job directories.",
            backup_path.display()
        ));
        Ok(())
    }
}

fn list_side_files(database_path: &Path) -> [String; 3] {
    ["-wal", "-shm", "-journal"].map(|suffix| format!("{}{suffix}", database_path.display()))
}
