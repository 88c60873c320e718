//! Restricts a host to the test's own loopback servers.

/// Re-executes the calling test in a new network namespace, if the kernel allows one.
#[cfg(target_os = "linux")]
pub fn run_without_network(scenario: impl FnOnce()) {
    use std::process::{Command, Stdio};

    use crate::support::CommandOutput;

    const ISOLATED_VARIABLE: &str = "KIMI_COMPANION_TEST_OFFLINE";
    let create_unshare_command = || {
        let mut command = Command::new("unshare");
        // As uid 0, the hosts would use directories in /tmp that belong to the real root.
        command.args(["--net", "--map-current-user", "--keep-caps"]).stdout(Stdio::piped()).stderr(Stdio::piped());
        command
    };
    if std::env::var_os(ISOLATED_VARIABLE).is_some() {
        kimi_companion::sandbox::enable_loopback().unwrap();
        // bubblewrap refuses to run with capabilities that it did not expect.
        caps::clear(None, caps::CapSet::Ambient).unwrap();
    } else if create_unshare_command().arg("true").output().is_ok_and(|probe| probe.status.success()) {
        let closure_path = std::any::type_name_of_val(&scenario);
        let test_name = closure_path.split_once("::").unwrap().1.trim_end_matches("::{{closure}}");
        let output = CommandOutput::capture(
            create_unshare_command()
                .arg(std::env::current_exe().unwrap())
                .args([test_name, "--exact"])
                .env(ISOLATED_VARIABLE, "1"),
        );
        return assert!(output.stdout.contains("ok. 1 passed"), "{}\n{}", output.stdout, output.stderr);
    }
    scenario();
}

#[cfg(not(target_os = "linux"))]
pub fn run_without_network(scenario: impl FnOnce()) {
    scenario();
}
