//! Keeps the temporary files that a job's answer names, which would otherwise be removed with the job's directories.

use std::path::{Path, PathBuf};

use crate::fs::{CopyBudget, copy_file, create_private_directory, mirror_tree};

const BUDGET: CopyBudget = CopyBudget { entry_count: 20_000, byte_count: 1 << 30 };

/// Copies each entry of `temp_directory` that `answer` names to `output_directory`. Returns a note for each.
pub fn keep_named_files(answer: &str, temp_directory: &Path, output_directory: &Path) -> Vec<String> {
    let directory_names = ["/tmp".into(), "$TMPDIR".into(), "${TMPDIR}".into(), temp_directory.display().to_string()];
    let mut budget = BUDGET;
    let keep_entry = |relative: PathBuf| {
        let (source, target) = (temp_directory.join(&relative), output_directory.join(&relative));
        let name = relative.display();
        if !budget.try_reserve(&source) {
            return format!("The temporary file {name} is too large to keep.");
        }
        let _ = create_private_directory(target.parent().unwrap_or(output_directory));
        match mirror_tree(&source, &target, &copy_file) {
            Ok(()) => format!("The temporary file {name} is kept as {}.", target.display()),
            Err(error) => format!("The temporary file {name} could not be kept: {error}."),
        }
    };
    list_named_entries(answer, &directory_names, temp_directory, Path::new("")).into_iter().map(keep_entry).collect()
}

fn list_named_entries(answer: &str, directory_names: &[String], root: &Path, directory: &Path) -> Vec<PathBuf> {
    let mut named_entries = Vec::new();
    for entry in std::fs::read_dir(root.join(directory)).into_iter().flatten().flatten() {
        let relative = directory.join(entry.file_name());
        let names: Vec<_> = directory_names.iter().map(|name| format!("{name}/{}", relative.display())).collect();
        let remainders: Vec<_> = names.iter().flat_map(|name| answer.split(name.as_str()).skip(1)).collect();
        let Some(file_type) = entry.file_type().ok().filter(|_| !remainders.is_empty()) else { continue };
        // An empty directory is usually the mount point of one of the host's.
        let has_content = file_type.is_file() || (file_type.is_dir() && contains_file(&entry.path()));
        if has_content && remainders.iter().any(|remainder| !continues_path(remainder)) {
            named_entries.push(relative);
        } else if file_type.is_dir() {
            named_entries.extend(list_named_entries(answer, directory_names, root, &relative));
        }
    }
    named_entries.sort();
    named_entries
}

fn contains_file(directory: &Path) -> bool {
    crate::fs::list_tree_metadata(directory).any(|metadata| metadata.is_file())
}

/// A trailing slash or full stop does not continue a path.
fn continues_path(text: &str) -> bool {
    text.trim_start_matches(['/', '.'])
        .starts_with(|character: char| character.is_alphanumeric() || "_-".contains(character))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_named_files_are_kept() {
        let [temp_directory, output_directory] = [(); 2].map(|()| tempfile::tempdir().unwrap());
        let paths = ["my report.md", "plots/a.svg", "logs/named", "logs/other", "data", "data.csv"];
        for path in paths.map(|path| temp_directory.path().join(path)) {
            std::fs::create_dir_all(path.parent().unwrap()).unwrap();
            std::fs::write(path, "x").unwrap();
        }
        std::os::unix::fs::symlink("/etc/passwd", temp_directory.path().join("link")).unwrap();
        let answer =
            "See `/tmp/my report.md`, $TMPDIR/plots/ and /tmp/logs/named. Also /tmp/data.csv, /tmp/link, /tmp/../etc";
        let notes = keep_named_files(answer, temp_directory.path(), output_directory.path());
        assert_eq!(notes.len(), 4, "{notes:?}");
        assert_eq!(
            paths.map(|path| output_directory.path().join(path).exists()),
            [true, true, true, false, false, true]
        );
    }
}
