//! A `mktemp` that obeys `TMPDIR`, for the `seatbelt` level.

use std::path::Path;

use crate::error::Result;
use crate::fs::write_embedded_file;

/// `directory` must come before `/usr/bin` on the commands' PATH.
pub fn install_mktemp_shim(directory: &Path) -> Result<()> {
    write_embedded_file(&directory.join("mktemp"), include_str!("mktemp.sh"))
}

#[cfg(test)]
mod tests {
    use std::process::Command;

    use super::*;

    #[test]
    fn only_a_call_without_a_template_is_redirected() {
        let directory = tempfile::tempdir().unwrap();
        install_mktemp_shim(directory.path()).unwrap();
        let run_shim = |arguments: &[&str]| {
            let mut command = Command::new("sh");
            command.arg("mktemp").args(arguments).current_dir(directory.path()).env("TMPDIR", directory.path());
            String::from_utf8(command.output().unwrap().stdout).unwrap().trim_end().to_owned()
        };
        let path = run_shim(&["-dq", "-t", "build"]);
        assert!(Path::new(&path).is_dir() && path.starts_with(directory.path().join("build.").to_str().unwrap()));
        assert!(Path::new(&run_shim(&[])).is_file());
        assert!(run_shim(&["here.XXXXXX"]).starts_with("here."));
    }
}
