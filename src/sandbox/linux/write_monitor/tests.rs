//! Shell commands under a real listener, in temporary repositories.

use std::fs;
use std::io::{BufRead, BufReader, Write};
use std::os::unix::net::UnixStream;
use std::path::Path;
use std::process::{Child, ChildStdout, Stdio};
use std::sync::Arc;
use std::time::SystemTime;

use parking_lot::Mutex;

use super::{WriteMonitor, send_listener_before_exec};
use crate::ipc::receive_descriptor;
use crate::sandbox::{InnerSandbox, SandboxLevel, WriteAccess};
use crate::workspace::test_project::*;
use crate::workspace::{BackupMode, ChangeReport, ChangeTracker, apply_changes, recover};

/// A job with one shell, which runs scripts on request and stays alive between them.
struct MonitoredJob {
    tracker: Arc<Mutex<ChangeTracker>>,
    monitor: WriteMonitor,
    shell: Child,
    output: BufReader<ChildStdout>,
}

impl MonitoredJob {
    fn start(project: &TestProject) -> Self {
        let tracker =
            ChangeTracker::start_in_place(&project.root, &project.store_directory, BackupMode::OnWrite).unwrap();
        let allowed_paths = vec![project.root.clone(), project.home.join("tmp")];
        let write_access = WriteAccess { allowed_paths, read_only_paths: tracker.get_git_entries() };
        let sandbox = InnerSandbox::new(SandboxLevel::Landlock, write_access, project.root.clone());
        let tracker = Arc::new(Mutex::new(tracker));
        let monitor = WriteMonitor::start(tracker.clone(), &sandbox).unwrap();
        let (sender, receiver) = UnixStream::pair().unwrap();
        let mut command = create_shell_command(&project.root);
        send_listener_before_exec(command.stdin(Stdio::piped()).stdout(Stdio::piped()), &sandbox, sender.into());
        let mut shell = command.spawn().unwrap();
        monitor.create_listener_callback(None)(receive_descriptor(&receiver).unwrap().unwrap());
        let output = BufReader::new(shell.stdout.take().unwrap());
        Self { tracker, monitor, shell, output }
    }

    fn send_script(&mut self, script: &str) {
        writeln!(self.shell.stdin.as_ref().unwrap(), "{{ {script}\n}} 2>&1; echo END").unwrap();
    }

    fn read_output(&mut self) -> String {
        let lines = (&mut self.output).lines().map(Result::unwrap);
        lines.take_while(|line| line != "END").map(|line| line + "\n").collect()
    }

    /// Returns the output of `script` once its writes are recorded.
    fn run_script(&mut self, script: &str) -> String {
        self.send_script(script);
        let output = self.read_output();
        // The shell's last write is over only once it is blocked in its next read.
        while !fs::read_to_string(format!("/proc/{}/stat", self.shell.id())).unwrap().contains(") S ") {
            std::thread::yield_now();
        }
        output + &self.monitor.flush_writes().concat()
    }

    fn finish(mut self) -> ChangeReport {
        self.send_script("wait");
        assert!(self.shell.wait().unwrap().success());
        self.monitor.stop();
        Arc::into_inner(self.tracker).unwrap().into_inner().finish().unwrap()
    }
}

/// Asserts that `script` prints no error, and that undo and apply each produce exactly the expected tree.
#[track_caller]
fn assert_exact_undo(project: &TestProject, script: &str) -> ChangeReport {
    let (before, mut job) = (capture_tree(&project.root), MonitoredJob::start(project));
    assert_eq!(job.run_script(script), "", "{script}");
    let (report, after) = (job.finish(), capture_tree(&project.root));
    assert!(before != after, "{script}");
    let exceptions =
        [&report.unattributed, &report.entangled, &report.uncertain, &report.unsaved, &report.vanished_ignored];
    assert!(exceptions.iter().all(|paths| paths.is_empty()), "{script}: {report:?}");
    project.undo_job();
    assert_eq!(capture_tree(&project.root), before, "{script}");
    apply_changes(&project.root, &project.store_directory, &[]).unwrap();
    assert_eq!(capture_tree(&project.root), after, "{script}");
    report
}

/// `arguments` are Perl expressions, in which `$a` and `$b` are the paths `data/a` and `data/b`.
fn make_syscall_script(syscall: nix::libc::c_long, arguments: &str) -> String {
    format!("perl -e '($a, $b) = (\"data/a\", \"data/b\"); syscall({syscall}, {arguments}) >= 0 or die $!'")
}

#[test]
fn every_way_to_write_an_ignored_file_is_undone() {
    let scripts = [
        "echo job > data/a".into(),
        "rm -r data".into(),
        "sed -i s/1/2/ data/a data/sub/c".into(),
        "mv data/a data/b".into(),
        "mv data moved; echo job >> moved/sub/c".into(),
        "mkdir new; mv -T data/sub new".into(),
        "cd data/sub; echo job > ../../data/./a".into(),
        "echo job > file-link".into(),
        "echo job > directory-link/c".into(),
        "echo job > dangling-link".into(),
        "ln -s \"$PWD/data\" ../tmp/link; echo job > ../tmp/link/a".into(),
        "exec 3< data/a; echo job > /dev/fd/3".into(),
        "cd data; echo job > /proc/self/cwd/a".into(),
        "ln -sf b data/a; ln data/b data/new".into(),
        "echo job >> data/linked".into(),
        "chmod 600 data/linked".into(),
        "echo job >> ../tmp/linked".into(),
        "ln data/a ../tmp/a; echo job > ../tmp/a".into(),
        "chmod 700 data/a; chmod 500 data/sub".into(),
        "exec 3> data/new; mv data/new data/a; echo job >&3; exec 3>&-".into(),
        "exec 3> ../tmp/new; mv ../tmp/new data/a; echo job >&3; exec 3>&-".into(),
        "perl -e 'truncate \"data/a\", 0'".into(),
        "perl -e 'open F, \"<data/a\"; chmod 0600, *F'".into(),
        "rm data/a; mkdir -p data/a/b; mkfifo data/pipe; rm data/pipe".into(),
        make_syscall_script(nix::libc::SYS_renameat2, "-100, $a, -100, $b, 2"),
        make_syscall_script(nix::libc::SYS_openat2, "-100, $a, $how = pack(\"QQQ\", 01001, 0, 0), 24"),
        #[cfg(target_arch = "x86_64")]
        make_syscall_script(nix::libc::SYS_open, "$a, 01001"),
        #[cfg(target_arch = "x86_64")]
        make_syscall_script(nix::libc::SYS_creat, "$a, 0644"),
    ];
    for script in scripts {
        let project = TestProject::new(
            "echo data > .gitignore; mkdir -p data/sub ../tmp; echo 1 | tee data/a data/sub/c tracked; echo 2 > data/b
             ln tracked data/linked; ln tracked ../tmp/linked
             ln -s data/a file-link; ln -s data/sub directory-link; ln -s data/missing dangling-link",
        );
        assert_exact_undo(&project, &script);
    }
}

#[test]
fn line_endings_and_unusual_names_are_restored_exactly() {
    let project = TestProject::new(
        r#"git config core.autocrlf true; git config core.safecrlf false; printf 'a\r\nb\nc\r\n' > mixed
           printf '\357\273\277a\r\n' > bom; echo 1 | tee "$(printf 'caf\351')" "$(printf 'two\nlines')" ' (deleted)'"#,
    );
    assert_eq!(assert_exact_undo(&project, "for name in *; do echo job > \"$name\"; done").changes.len(), 5);
}

#[test]
fn a_descriptor_that_stays_open_keeps_its_file_attributed_to_the_job() {
    let project = TestProject::new("echo 1 > log");
    let mut job = MonitoredJob::start(&project);
    job.run_script("exec 3>> log");
    job.run_script("echo job >&3");
    let report = job.finish();
    assert_eq!((list_changes(&report), report.unattributed), (vec!["modified log".into()], vec![]));
}

#[test]
fn an_external_write_to_a_file_that_the_job_has_open_is_entangled() {
    for script in ["echo user >> log", "echo user > saved; mv saved log"] {
        let project = TestProject::new("echo 1 > log");
        let mut job = MonitoredJob::start(&project);
        job.run_script("exec 3>> log; echo job >&3");
        project.run_shell(script);
        job.run_script("echo job >&3");
        assert_eq!(job.finish().entangled, ["log"], "{script}");
        project.undo_job();
        assert_eq!(project.run_shell("cat ../job/originals/log"), "1\n");
        assert!(project.run_shell("cat log").contains("user\n"));
    }
}

#[test]
fn a_write_to_a_file_that_another_process_has_open_is_uncertain() {
    let project = TestProject::new("echo 1 > database");
    let _server_file = fs::File::options().append(true).open(project.root.join("database")).unwrap();
    let mut job = MonitoredJob::start(&project);
    job.run_script("echo job > database");
    assert_eq!(job.finish().uncertain, ["database"]);
    assert_eq!(project.undo_job().uncertain_paths, ["database"]);
}

#[test]
fn only_ignored_build_and_cache_directories_are_exempt() {
    let project = TestProject::new(
        "printf '%s\n' target tagged data dist > .gitignore; mkdir -p target tagged data/out dist build
         echo 1 | tee target/a tagged/a tagged/CACHEDIR.TAG data/out/a dist/a build/a; git add -f dist/a",
    );
    let mut job = MonitoredJob::start(&project);
    job.run_script("echo 2 | tee */a data/out/a; mkdir -p .cache/x; echo 2 > .cache/x/a; echo '*' > .cache/.gitignore");
    assert_eq!(list_changes(&job.finish()), ["modified build/a", "modified data/out/a", "modified dist/a"]);
}

#[test]
fn output_whose_ignore_rule_the_job_removes_is_uncertain() {
    let project = TestProject::new("echo target > .gitignore");
    let mut job = MonitoredJob::start(&project);
    job.run_script("mkdir target; echo 1 > target/a; : > .gitignore");
    assert_eq!(job.finish().uncertain, ["target/a"]);
}

#[test]
fn a_write_is_refused_if_the_old_content_cannot_be_saved() {
    let project = TestProject::new("echo 1 > a");
    project.run_shell("truncate -s 15T huge");
    let mut job = MonitoredJob::start(&project);
    let output = job.run_script("rm huge");
    assert!(output.contains("Cannot store a copy of huge") && output.contains("MiB are free"), "{output}");
    project.run_shell("mv ../job/contents ../contents");
    assert!(job.run_script("(echo job > a)").contains("Cannot store a copy of a"));
    project.run_shell("mv ../contents ../job/contents");
    assert_eq!(job.finish().changes, []);
    assert_eq!(project.run_shell("cat a; ls"), "1\na\nhuge\n");
}

#[test]
fn repositories_and_modes_outside_the_workspace_are_protected() {
    let project = TestProject::new("echo ignored > .gitignore; git init -q ignored/deep/repo; echo 1 > ../outside");
    wait_for_clock_tick();
    let capture_state = || [".git", "ignored/deep/repo/.git"].map(|path| capture_tree(&project.root.join(path)));
    let (before, mut job) = (capture_state(), MonitoredJob::start(&project));
    for (script, expected_error) in [
        ("rm -rf .git", "Read-only file system"),
        ("mv .git moved", "Read-only file system"),
        ("git commit -qm job --allow-empty", "Read-only file system"),
        ("ln -s .git/config link; (echo x > link)", "Read-only file system"),
        ("ln .git/config config", "cross-device"),
        ("chmod 600 ../outside", "Read-only file system"),
        ("rm -rf ignored", "it is a git repository"),
        ("mv ignored moved", "it is a git repository"),
    ] {
        let output = job.run_script(script);
        assert!(output.contains(expected_error), "{script}: {output}");
    }
    assert_eq!(
        job.run_script("mkdir -p .git/refs; git init -q own; git -C own commit -qm own --allow-empty; rm -rf own"),
        ""
    );
    job.finish();
    assert!(capture_state() == before);
    project.run_shell("chmod 600 ../outside; rm -rf .git ignored");
}

#[test]
fn versions_that_no_change_needs_are_dropped() {
    let project = TestProject::new("echo 0 > a");
    project.run_shell("echo 1 > untracked");
    let mut job = MonitoredJob::start(&project);
    let count_contents = || fs::read_dir(project.store_directory.join("contents")).unwrap().count();
    for round in 1..6 {
        job.run_script(&format!("echo {round} >> a"));
    }
    assert_eq!(count_contents(), 2);
    job.run_script("echo 0 > a");
    job.finish();
    assert_eq!(count_contents(), 0);
}

#[test]
fn pending_writes_are_recovered_from_the_journal() {
    let project = TestProject::new("echo data > .gitignore; mkdir data; echo 1 | tee data/open data/gone mine");
    let mut job = MonitoredJob::start(&project);
    job.run_script("rm data/gone; exec 3> data/open; echo job >&3");
    // The copy is what a killed supervisor leaves.
    project.run_shell("echo user > mine; cp -R ../job ../killed");
    let report = recover(&project.home.join("killed"), SystemTime::now()).unwrap().unwrap();
    assert_eq!(list_changes(&report), ["deleted data/gone", "modified data/open"]);
    assert_eq!(report, job.finish());
}

#[cfg(target_arch = "x86_64")]
#[test]
fn the_x32_abi_cannot_bypass_the_listener() {
    let project = TestProject::new("mkdir data; echo 1 > data/a");
    let mut job = MonitoredJob::start(&project);
    let output = job.run_script(&make_syscall_script(0x4000_0000 | nix::libc::SYS_unlink, "$a"));
    assert!(output.contains("not implemented") && job.finish().changes.is_empty(), "{output}");
}

/// Returns a script of `count` operations on the paths of `owner`, in directories that both owners share.
fn generate_operations(random: &mut fastrand::Rng, owner: &str, count: usize) -> String {
    let generate_operation = |_| {
        let [a, b] = [(); 2].map(|()| {
            let (directory, name) =
                (random.choice([".", "src", "data"]).unwrap(), random.choice(["a", "b", "d", "d/a"]).unwrap());
            format!("{directory}/{owner}-{name}")
        });
        let operations = [
            format!("echo {} > {a}", random.u8(..)),
            format!("echo {} >> {a}", random.u8(..)),
            format!("test -f {a} && sed -i s/^/x/ {a}"),
            format!("rm -rf {a}"),
            format!("mkdir -p {a}"),
            format!("mv -T {a} {b}"),
            format!("chmod {} {a}", random.choice([700, 750, 755]).unwrap()),
            format!("ln -T {a} {b}"),
            format!("ln -sT {owner}-a {b}"),
        ];
        let operation = random.choice(operations).unwrap();
        let is_background = owner == "job" && random.u8(..4) == 0;
        format!("({operation}) 2> /dev/null {}\n", if is_background { "&" } else { "|| true" })
    };
    (0..count).map(generate_operation).collect()
}

#[test]
fn undo_leaves_exactly_the_operations_of_the_user() {
    const SETUP: &str = "echo data > .gitignore; seq 99 > shared
        for prefix in ./job src/job data/job ./user src/user data/user; do
            mkdir -p $prefix-d; echo $prefix | tee $prefix-a $prefix-b $prefix-d/a
        done";
    for seed in 0..20 {
        let mut random = fastrand::Rng::with_seed(seed);
        // `expected` gets only the user's operations.
        let (project, expected) = (TestProject::new(SETUP), TestProject::new(SETUP));
        let mut job = MonitoredJob::start(&project);
        let run_as_user = |script: &str| [&project, &expected].map(|project| project.run_shell(script));
        for round in 1..5 {
            job.send_script(&generate_operations(&mut random, "job", 8));
            run_as_user(&generate_operations(&mut random, "user", 8));
            job.read_output();
            let edit_line = |line: usize, owner| format!("sed -i '{line}s/$/ {owner}/' shared");
            job.run_script(&edit_line(20 * round, "job"));
            run_as_user(&edit_line(20 * round - 10, "user"));
        }
        let report = job.finish();
        assert!(report.entangled.is_empty() && report.uncertain.is_empty(), "seed {seed}: {report:?}");
        assert!(!project.create_patch_text().contains("user-"), "seed {seed}");
        project.undo_job();
        let [actual, expected] = [&project.root, &expected.root].map(|root| capture_tree(Path::new(root)));
        assert_eq!(actual, expected, "seed {seed}");
    }
}
