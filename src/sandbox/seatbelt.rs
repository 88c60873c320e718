//! The macOS backend. Seatbelt sandboxes cannot nest, so a job without commands sandboxes Kimi, and a job with commands
//! sandboxes each command.

use std::collections::BTreeSet;
use std::ffi::{OsStr, OsString};
use std::fmt::Write;
use std::io;
use std::path::{Path, PathBuf};
use std::process::Command;

use super::{InnerSandbox, NetworkAccess, OuterSandbox, SandboxLevel, WriteAccess};

pub const LEVELS: &[SandboxLevel] = &[SandboxLevel::Seatbelt];

/// The extension identifies terminals that were opened inside the sandbox, which excludes the user's own.
const DEVICE_RULES: &str = r#"(allow file-write* file-ioctl (literal "/dev/null") (literal "/dev/zero") (literal "/dev/ptmx")
    (literal "/dev/dtracehelper") (subpath "/dev/fd")
    (require-all (regex #"^/dev/ttys[0-9]+$") (extension "com.apple.sandbox.pty")))"#;
/// `fcntl` commands 80 and 110 modify a file through a read-only descriptor. `sysctl` and `pidinfo` expose another
/// process's environment, including Kimi's API keys, and `deny default` does not cover them.
const COMMAND_BASE_RULES: &str = r#"(deny default)
(allow process-exec process-fork file-read* file-map-executable sysctl-read pseudo-tty ipc-posix-sem ipc-posix-shm user-preference-read)
(allow signal process-info* (target same-sandbox))
(deny sysctl-read (sysctl-name-regex #"procargs"))
(deny process-info-pidinfo)
(allow process-info-pidinfo (target same-sandbox))
(allow system-socket (socket-domain AF_UNIX))
(allow mach-lookup (global-name "com.apple.system.opendirectoryd.libinfo") (global-name "com.apple.bsd.dirhelper")
    (global-name "com.apple.system.opendirectoryd.membership") (global-name "com.apple.system.notification_center"))
(deny file-read-data (require-all (regex #"^/dev/ttys[0-9]+$") (require-not (extension "com.apple.sandbox.pty"))))
(deny system-fcntl (fcntl-command 80 110))"#;
const OPEN_NETWORK_RULES: &str = r#"(allow system-socket)
(allow network-outbound (remote ip) (literal "/private/var/run/mDNSResponder"))
(allow network-bind network-inbound (local ip))
(allow mach-lookup (global-name "com.apple.trustd.agent") (global-name "com.apple.SystemConfiguration.configd")
    (global-name "com.apple.SystemConfiguration.DNSConfiguration") (global-name "com.apple.networkd"))"#;
/// Seatbelt cannot distinguish a test's own server from the host's services, so all of loopback is allowed.
const LOOPBACK_RULES: &str = r#"(allow network-bind network-inbound (local ip "localhost:*"))
(allow network-outbound (remote ip "localhost:*"))"#;

/// Later rules take precedence. Paths are passed as parameters, so a file name is never parsed as a rule.
struct SeatbeltProfile {
    rules: String,
    parameters: Vec<OsString>,
    pinned_paths: BTreeSet<PathBuf>,
}

impl SeatbeltProfile {
    fn new(base_rules: &str) -> Self {
        Self {
            rules: format!("(version 1)\n{base_rules}\n{DEVICE_RULES}\n"),
            parameters: Vec::new(),
            pinned_paths: BTreeSet::new(),
        }
    }

    fn add_rule(&mut self, action: &str, filter: &str, path: &Path) {
        let name = format!("P{}", self.parameters.len());
        let _ = writeln!(self.rules, "({action} ({filter} (param \"{name}\")))");
        let mut parameter = OsString::from(format!("-D{name}="));
        parameter.push(path);
        self.parameters.push(parameter);
    }

    /// Prevents renaming `path` and its ancestors, which would move their contents out of a rule's scope.
    fn pin_path(&mut self, path: &Path) {
        self.pinned_paths.extend(path.ancestors().map(Path::to_owned));
    }

    fn add_write_rules(&mut self, write_access: &WriteAccess) {
        for path in &write_access.allowed_paths {
            self.add_rule("allow file-write* network-bind network-inbound network-outbound", "subpath", path);
        }
        for path in &write_access.read_only_paths {
            self.add_rule("deny file-write*", "subpath", path);
            self.pin_path(path);
        }
    }

    fn into_command(mut self, program: &OsStr) -> Command {
        for path in std::mem::take(&mut self.pinned_paths) {
            self.add_rule("deny file-write-unlink", "literal", &path);
        }
        let mut command = Command::new("/usr/bin/sandbox-exec");
        command.arg("-p").arg(self.rules).args(self.parameters).arg("--").arg(program);
        command
    }
}

/// Commands can reach all of loopback, and with it any proxy that the user runs there.
pub fn can_restrict_addresses(_: SandboxLevel) -> bool {
    false
}

pub fn enter_outer_sandbox(sandbox: &OuterSandbox, program: &OsStr) -> io::Result<Command> {
    if sandbox.level == SandboxLevel::None || sandbox.command_network.is_some() {
        return Ok(Command::new(program));
    }
    let mut profile = SeatbeltProfile::new("(allow default)\n(deny file-write*)");
    profile.add_write_rules(&sandbox.write_access);
    Ok(profile.into_command(program))
}

pub fn enter_inner_sandbox(sandbox: &InnerSandbox, program: &OsStr) -> io::Result<Command> {
    if sandbox.level == SandboxLevel::None {
        return Ok(Command::new(program));
    }
    let network_rules = match sandbox.network {
        NetworkAccess::Open => OPEN_NETWORK_RULES,
        NetworkAccess::Ports(_) if sandbox.is_read_only => "",
        NetworkAccess::Ports(_) => LOOPBACK_RULES,
    };
    let mut profile = SeatbeltProfile::new(&format!("{COMMAND_BASE_RULES}\n{network_rules}"));
    profile.add_write_rules(&sandbox.write_access);
    profile.pin_path(&sandbox.kimi_cwd);
    if let Some(view) = &sandbox.home_view {
        profile.add_rule("deny file-read-data", "subpath", &view.directory);
        for path in view.list_visible_roots() {
            profile.add_rule("allow file-read-data", "subpath", path);
            // `getcwd` and module resolution list the ancestors.
            path.ancestors().skip(1).for_each(|ancestor| profile.add_rule("allow file-read-data", "literal", ancestor));
        }
    }
    for path in sandbox.iter_hidden_paths() {
        profile.add_rule("deny file-read-data file-write* network-outbound", "subpath", path);
        profile.pin_path(path);
    }
    Ok(profile.into_command(program))
}
