//! Restores `tests/fixtures/state-1` into a test environment, replacing the recorded paths and their digests.

use std::fs;
use std::path::{Path, PathBuf};

use kimi_companion::fs::create_private_directory;

use crate::support::*;

const RECORDED_ROOT: &str = "/tmp/state-1";
const RECORDED_MODEL_ADDRESS: &str = "127.0.0.1:1111";
const WORKTREE_PATH: &str = "home/.local/state/kimi-companion/worktrees/76139d0b21ce4480bd60e922665bd486";
/// The paths in the postcard records of `changes/`, relative to the root.
const POSTCARD_PATHS: [&str; 3] = ["repo", "repo/.git", WORKTREE_PATH];

pub struct Fixture {
    pub env: TestEnvironment,
    text_replacements: Vec<(String, String)>,
}

impl Fixture {
    /// Does not run `setup`. Kimi is uncertified, as it is after any upgrade of the binary.
    pub fn restore() -> Self {
        // Plain names need no escaping in the fixture's JSON and SQL.
        let env = TestEnvironment::with_directory_names("home", "repo");
        let root = env.root.to_str().unwrap();
        let mut text_replacements: Vec<_> =
            compute_path_digests(&env, RECORDED_ROOT).into_iter().zip(compute_path_digests(&env, root)).collect();
        text_replacements.push((RECORDED_MODEL_ADDRESS.into(), format!("127.0.0.1:{}", env.model.get_port())));
        text_replacements.push((RECORDED_ROOT.into(), root.into()));
        let fixture = Self { env, text_replacements };

        let env = &fixture.env;
        fixture.copy_directory(&get_fixture_path("state"), &env.get_state_directory());
        fixture.copy_directory(&get_fixture_path("kimi-home"), &env.get_kimi_home());
        env.write_config(&fixture.read_text("config.toml"));
        let database = rusqlite::Connection::open(env.get_database_path()).unwrap();
        database.execute_batch(&fixture.read_text("jobs.sql")).unwrap();
        CommandOutput::capture(env.create_command("sh").arg("-e").arg(get_fixture_path("repository.sh")))
            .assert_exit_code(0);
        fixture
    }

    /// Like `restore`, but skips the certification of the first job.
    pub fn restore_certified() -> Self {
        let fixture = Self::restore();
        fixture.env.install_cached_certificates();
        fixture
    }

    pub fn read_text(&self, relative_path: &str) -> String {
        self.relocate_text(&fs::read_to_string(get_fixture_path(relative_path)).unwrap())
    }

    /// Returns the recorded `result` and `replay` output of the job `name`.
    pub fn read_expected_output(&self, name: &str) -> Value {
        serde_json::from_str(&self.read_text(&format!("expected/{name}.json"))).unwrap()
    }

    pub fn get_job_id(&self, name: &str) -> String {
        get_job_id(&self.read_expected_output(name)["result"]).to_owned()
    }

    fn copy_directory(&self, source: &Path, destination: &Path) {
        create_private_directory(destination).unwrap();
        for entry in fs::read_dir(source).unwrap().map(Result::unwrap) {
            let target = destination.join(self.relocate_text(entry.file_name().to_str().unwrap()));
            if entry.path().is_dir() {
                self.copy_directory(&entry.path(), &target);
                continue;
            }
            let content = fs::read(entry.path()).unwrap();
            match str::from_utf8(&content) {
                Ok(text) if !source.ends_with("changes") => write_file(target, self.relocate_text(text)),
                _ => write_file(target, self.relocate_postcard_record(content)),
            }
        }
    }

    fn relocate_text(&self, text: &str) -> String {
        self.text_replacements.iter().fold(text.to_owned(), |text, (old, new)| text.replace(old, new))
    }

    /// postcard prefixes a path with its length, so the prefix is replaced together with the path.
    fn relocate_postcard_record(&self, mut record: Vec<u8>) -> Vec<u8> {
        for relative_path in POSTCARD_PATHS {
            let encode_path = |root: &Path| postcard::to_vec(&root.join(relative_path)).unwrap();
            let (old, new) = (encode_path(RECORDED_ROOT.as_ref()), encode_path(&self.env.root));
            while let Some(start) = record.windows(old.len()).position(|window| window == old) {
                record.splice(start..start + old.len(), new.iter().copied());
            }
        }
        record
    }
}

fn get_fixture_path(relative_path: &str) -> PathBuf {
    get_project_path("tests/fixtures/state-1").join(relative_path)
}

/// Returns the digests in directory names: Kimi's of each working directory, and the review gate's of the workspace.
fn compute_path_digests(env: &TestEnvironment, root: &str) -> Vec<String> {
    const PRINT_SHA256: &str = "for (const path of process.argv.slice(1)) console.log(crypto.hash('sha256', path))";
    let [repo, worktree] = ["repo", WORKTREE_PATH].map(|path| format!("{root}/{path}"));
    let output = CommandOutput::capture(env.create_command("node").args(["-e", PRINT_SHA256, &repo, &worktree]));
    let gate_digest = blake3::hash(repo.as_bytes()).to_hex()[..32].to_owned();
    output.assert_exit_code(0).stdout.lines().map(|digest| digest[..12].to_owned()).chain([gate_digest]).collect()
}
