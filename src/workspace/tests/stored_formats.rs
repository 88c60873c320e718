//! Compatibility with the records of earlier releases.

use std::ffi::OsString;
use std::time::SystemTime;

use super::*;

const FIXTURE_DIRECTORY: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/fixtures/changes-1");
const PRINT_EDITED_FILES: &str = "tail -qn1 edited draft .env; readlink link; test -x new/tool; test ! -e old";

fn read_fixture(name: &str) -> String {
    fs::read_to_string(Path::new(FIXTURE_DIRECTORY).join(name)).unwrap()
}

/// Recreates the initial tree of the job `name`, and copies its records with their paths rewritten to that tree.
fn load_stored_job(name: &str) -> TestProject {
    let project = TestProject::new_uncommitted(&read_fixture("start.sh"));
    let copied = Command::new("cp")
        .arg("-R")
        .arg(Path::new(FIXTURE_DIRECTORY).join(name))
        .arg(&project.store_directory)
        .status();
    assert!(copied.unwrap().success());
    for record in ["start", "origin"].map(|name| project.store_directory.join(name)).iter().filter(|path| path.exists())
    {
        let mut bytes = fs::read(record).unwrap();
        for path in ["repo", "repo/.git", "tree"] {
            let encode_path = |home: &Path| postcard::to_vec(&OsString::from(home.join(path))).unwrap();
            let old = encode_path("/tmp/fixture".as_ref());
            if let Some(offset) = bytes.windows(old.len()).position(|window| window == old) {
                bytes.splice(offset..offset + old.len(), encode_path(&project.home));
            }
        }
        fs::write(record, bytes).unwrap();
    }
    project
}

#[test]
fn a_worktree_job_in_format_1_is_shown_resumed_applied_and_undone() {
    let project = load_stored_job("worktree");
    assert_eq!(project.create_patch_text(), read_fixture("worktree.patch"));
    project.run_shell("mkdir -p ../tree/.git");
    let tree = project.home.join("tree");
    ChangeTracker::start_in_worktree(
        &project.root,
        &tree,
        &WorktreeLayout::Linked,
        &project.home.join("next"),
        Some(&project.store_directory),
    )
    .unwrap();
    assert_eq!(run_shell(&tree, PRINT_EDITED_FILES), "job\njob\nKEY=2\nedited\n");

    let before = capture_tree(&project.root);
    apply_changes(&project.root, &project.store_directory, &[]).unwrap();
    assert_eq!(project.run_shell(PRINT_EDITED_FILES), "job\njob\nKEY=2\nedited\n");
    project.undo_job();
    assert_eq!(capture_tree(&project.root), before);
}

#[test]
fn a_job_in_format_1_that_never_finished_is_recovered() {
    let project = load_stored_job("in-place");
    project.run_shell(&format!("rm ../job/change\n{}", read_fixture("in-place.sh")));
    let report = recover(&project.store_directory, SystemTime::now()).unwrap();
    assert_eq!(report, Some(serde_json::from_str(&read_fixture("in-place.json")).unwrap()));
    assert_eq!(project.create_patch_text(), read_fixture("in-place.patch"));
}

/// The report is flattened into the job's JSON, where a parse error would silently yield no report.
#[test]
fn a_report_in_format_1_parses() {
    serde_json::from_str::<ChangeReport>(&read_fixture("in-place.json"))
        .expect("every newer field has a serde default");
}
