//! Recognizes, by path alone, the changes with which a job could have weakened its `--verify` command.

use std::path::Path;

use crate::workspace::{ChangeKind, FileChange};

const TEST_DIRECTORIES: &str = "test tests testdata spec specs e2e __tests__ __snapshots__ __mocks__";
/// The first words of a test runner's settings files. A new one can disable existing tests.
const RUNNER_SETTINGS: &str = "conftest.py pytest.ini pytest.toml tox.ini noxfile.py jest.config. vitest.config. \
    playwright.config. cypress.config. karma.conf. .mocharc .rspec phpunit.xml nextest.toml";

/// A new test is not listed, because it cannot make a failing command pass.
pub fn list_test_changes(changes: &[FileChange], verify_command: &str) -> Vec<FileChange> {
    let scripts = list_scripts(verify_command);
    let is_test_change = |change: &&FileChange| {
        let path = Path::new(&change.path);
        let name = change.path.rsplit('/').next().unwrap_or_default();
        RUNNER_SETTINGS.split(' ').any(|prefix| name.starts_with(prefix))
            || scripts.iter().any(|script| path.ends_with(script))
            || change.change != ChangeKind::Added && is_test_file(&change.path)
    };
    changes.iter().filter(|change| !change.ignored).filter(is_test_change).cloned().collect()
}

fn is_test_file(path: &str) -> bool {
    let (directory, name) = path.rsplit_once('/').unwrap_or(("", path));
    let is_test_directory = |name: &str| {
        TEST_DIRECTORIES.split(' ').any(|listed| name.eq_ignore_ascii_case(listed)) || name.ends_with("Tests")
    };
    let stem = name.rsplit_once('.').map_or(name, |(stem, _)| stem);
    let words: Vec<_> = stem.split(['.', '_', '-']).collect();
    directory.split('/').any(is_test_directory)
        || matches!(words[..], ["test" | "tests", ..] | [.., "test" | "tests" | "unittest"] | [_, .., "spec" | "cy"])
        || ["Test", "Tests", "Spec"].iter().any(|suffix| stem.ends_with(suffix))
        || name.ends_with(".snap")
}

/// Lists the paths that `command` runs as a program or as a shell script, without their leading `./` and `../`.
fn list_scripts(command: &str) -> Vec<&str> {
    let simple_commands = command.split([';', '&', '|', '(', ')', '\n']);
    let scripts = simple_commands.filter_map(|simple_command| {
        let words = simple_command.split_whitespace().map(|word| word.trim_matches(['\'', '"']));
        let mut words = words.filter(|word| !word.contains('=') && !word.starts_with('-'));
        match words.next()? {
            "sh" | "bash" | "zsh" => words.next(),
            program => program.contains('/').then_some(program),
        }
    });
    scripts
        .map(|script| script.trim_start_matches("./").trim_start_matches("../"))
        .filter(|it| !it.is_empty())
        .collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn list_reported_paths(paths: &str, change: ChangeKind, command: &str) -> String {
        let changes: Vec<_> =
            paths.split(' ').map(|path| FileChange { path: path.into(), change, ignored: false }).collect();
        list_test_changes(&changes, command).into_iter().map(|change| change.path).collect::<Vec<_>>().join(" ")
    }

    #[test]
    fn the_usual_names_of_tests_are_recognized() {
        let tests = "test_app.py app/tests.py a_test.go a.test.ts a.spec.js spec/a.rb tests/data/a.json \
            src/__tests__/a.js src/test/java/A.java AppTest.kt App.Tests/A.cs src/state_tests.rs a.snap test.js";
        assert_eq!(list_reported_paths(tests, ChangeKind::Modified, "make"), tests);
        assert_eq!(list_reported_paths(tests, ChangeKind::Deleted, "make"), tests);
        assert_eq!(list_reported_paths(tests, ChangeKind::Added, "make"), "");
        let others = "latest.py contest/a.py src/spec.rs app.spec attestation.go testing.md make";
        assert_eq!(list_reported_paths(others, ChangeKind::Modified, "make"), "");
    }

    #[test]
    fn runner_settings_and_the_commands_own_scripts_count_even_when_new() {
        let command = "cd ..; CI=1 ./check && sh -e 'ci/lint.sh' | python app.py";
        let paths = "app.py check ci/lint.sh lib/conftest.py jest.config.js recheck";
        assert_eq!(
            list_reported_paths(paths, ChangeKind::Added, command),
            "check ci/lint.sh lib/conftest.py jest.config.js"
        );
    }
}
