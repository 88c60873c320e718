use std::fs;
use std::io::Write;
use std::path::Path;

use jiff::Timestamp;
use tempfile::TempDir;
use uuid::Uuid;

use super::*;
use crate::config::directories::Directories;
use crate::job::test_data::{create_plan, create_state};
use crate::job::{Checkout, JobEvent, JobOutcome, JobState, JobStatus};

struct TestStore {
    directories: Directories,
    _temp_directory: TempDir,
}

impl TestStore {
    fn create() -> Self {
        let temp_directory = tempfile::tempdir().unwrap();
        let directories = Directories { state: temp_directory.path().into(), ..Directories::discover().unwrap() };
        Self { directories, _temp_directory: temp_directory }
    }

    fn open(&self) -> Store {
        Store::new(&self.directories, |_| {})
    }

    fn get_database_path(&self) -> std::path::PathBuf {
        self.directories.get_store_directory().join("jobs.db")
    }

    /// Stores a running job whose supervisor has exited.
    fn insert_job(&self, state: &JobState) -> crate::error::Result<Uuid> {
        let (store, id) = (self.open(), state.get_document().summary.id);
        let directory = store.get_job_directory(id);
        directory.create(&create_plan())?;
        store.insert_job(state.get_snapshot())?;
        append_to_log(&directory, &JobEvent::SnapshotSaved(Box::new(state.get_snapshot().clone())));
        Ok(id)
    }
}

fn append_to_log(directory: &JobDirectory, event: &JobEvent) {
    EventWriter::open(&directory.get_event_log_path()).unwrap().0.append_event(event, Timestamp::now()).unwrap();
}

fn create_finish_event() -> JobEvent {
    JobEvent::JobFinished { outcome: JobOutcome::Completed, review: None }
}

fn create_writing_state(workspace: &str) -> JobState {
    let mut plan = create_plan();
    (plan.workspace.root, plan.workspace.checkout) = (workspace.into(), Checkout::InPlace);
    create_state(&plan)
}

#[test]
fn a_lost_or_corrupt_database_is_rebuilt_in_order_with_the_patch_status() {
    let damages: [fn(&Path); 2] = [|path| fs::remove_file(path).unwrap(), |path| fs::write(path, [7; 9000]).unwrap()];
    for damage in damages {
        let test_store = TestStore::create();
        let ids = [(); 5].map(|()| test_store.insert_job(&create_state(&create_plan())).unwrap());
        let store = test_store.open();
        ids.iter().for_each(|&id| drop(store.append_events(id, |_| Ok(vec![create_finish_event()])).unwrap()));
        store.set_patch_status(ids[1], true).unwrap();
        store.checkpoint_database().unwrap();
        drop(store);
        damage(&test_store.get_database_path());

        let list_ids =
            |filter| test_store.open().list_jobs(filter).unwrap().iter().rev().map(|job| job.id).collect::<Vec<_>>();
        assert_eq!(list_ids(JobFilter::default()), ids);
        assert_eq!(list_ids(JobFilter { only_unapplied: true, ..JobFilter::default() }), [ids[1]]);
    }
}

#[test]
fn a_torn_last_line_and_a_damaged_line_lose_only_their_own_events() {
    let test_store = TestStore::create();
    let id = test_store.insert_job(&create_state(&create_plan())).unwrap();
    let directory = test_store.open().get_job_directory(id);
    let mut follower = EventReader::new(directory.get_event_log_path());
    let mut log = fs::File::options().append(true).open(directory.get_event_log_path()).unwrap();
    log.write_all(b"\xff damaged\n{\"sequence\":2,\"at").unwrap();
    assert!(follower.replay_records().unwrap().is_some());

    append_to_log(&directory, &JobEvent::TextReceived("Kept.".into()));
    assert_eq!(follower.read_record().unwrap().unwrap().sequence, 2);
    assert_eq!(test_store.open().load_state(id).unwrap().get_document().details.answer, "Kept.");
}

#[test]
fn a_row_that_does_not_parse_is_read_from_its_log_and_affects_no_other_job() {
    let test_store = TestStore::create();
    let [with_log, without_log] = [(); 2].map(|()| test_store.insert_job(&create_state(&create_plan())).unwrap());
    let store = test_store.open();
    fs::remove_file(store.get_job_directory(without_log).get_event_log_path()).unwrap();
    rusqlite::Connection::open(test_store.get_database_path())
        .unwrap()
        .execute("UPDATE jobs SET head = '{'", [])
        .unwrap();
    let new_id = test_store.insert_job(&create_writing_state("/project")).unwrap();
    let listed_ids: Vec<_> = store.list_jobs(JobFilter::default()).unwrap().iter().map(|job| job.id).collect();
    assert_eq!(listed_ids, [new_id, with_log]);
    assert!(store.load_job(with_log).is_ok() && store.load_job(without_log).is_err());
}

#[test]
fn a_job_whose_log_is_lost_continues_from_its_row() {
    let test_store = TestStore::create();
    let (store, id) = (test_store.open(), test_store.insert_job(&create_state(&create_plan())).unwrap());
    fs::remove_dir_all(store.get_job_directory(id).get_path()).unwrap();
    store.append_events(id, |_| Ok(vec![create_finish_event()])).unwrap();
    fs::remove_file(test_store.get_database_path()).unwrap();
    assert_eq!(store.load_job(id).unwrap().summary.phase.get_status(), JobStatus::Completed);
}

#[test]
fn nested_directories_and_any_shared_session_conflict_until_the_log_shows_the_end() {
    let test_store = TestStore::create();
    let writer_id = test_store.insert_job(&create_writing_state("/project/inner")).unwrap();
    for (workspace, conflicts) in [("/project", true), ("/project/inner/x", true), ("/project/inner2", false)] {
        assert_eq!(test_store.insert_job(&create_writing_state(workspace)).is_err(), conflicts, "{workspace}");
    }
    append_to_log(&test_store.open().get_job_directory(writer_id), &create_finish_event());
    test_store.insert_job(&create_writing_state("/project/inner")).unwrap();

    let insert_with_sessions = |session_ids: [&str; 2]| {
        let mut state = create_state(&create_plan());
        for (worker_id, session_id) in session_ids.into_iter().enumerate() {
            state.apply_event(&JobEvent::SessionStarted { worker_id, session_id: session_id.into() }, Timestamp::now());
        }
        test_store.insert_job(&state)
    };
    insert_with_sessions(["a", "b"]).unwrap();
    insert_with_sessions(["c", "d"]).unwrap();
    assert!(insert_with_sessions(["a", "e"]).unwrap_err().message.contains("session is in use"));
}

#[test]
fn a_finished_job_reads_as_finished_while_its_row_cannot_be_written() {
    let test_store = TestStore::create();
    let (store, id) = (test_store.open(), test_store.insert_job(&create_state(&create_plan())).unwrap());
    let other_connection = rusqlite::Connection::open(test_store.get_database_path()).unwrap();
    other_connection.execute_batch("BEGIN IMMEDIATE").unwrap();
    store.append_events(id, |_| Ok(vec![create_finish_event()])).unwrap();
    assert!(test_store.open().load_job(id).unwrap().is_running(), "control: the row is stale");
    assert!(!store.load_job(id).unwrap().is_running());
    assert!(store.list_jobs(JobFilter::default().with_only_running()).unwrap().is_empty());
}
