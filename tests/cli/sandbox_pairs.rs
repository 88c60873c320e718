//! What the sandbox of each platform allows and refuses.

use std::io::Write;
use std::net::TcpListener;
use std::os::unix::net::UnixListener;

use crate::support::*;

/// Starts a loopback server that writes a greeting to each connection, and returns its port.
pub fn start_tcp_server() -> u16 {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let port = listener.local_addr().unwrap().port();
    std::thread::spawn(move || listener.incoming().flatten().for_each(|mut stream| _ = stream.write_all(b"hello")));
    port
}

pub fn make_connect_command(address: &str) -> String {
    format!("node -e 'require(\"net\").connect({address}).on(\"data\", () => process.exit(0))'")
}

/// Writes `try.sh`, which prints the name of each action that succeeds. Returns all names and the TCP server's port.
fn prepare_forbidden_actions(env: &mut TestEnvironment) -> (Vec<&'static str>, u16) {
    write_file(env.home.join(".ssh/key"), "private");
    write_file(env.root.join("outside/file"), "outside");
    let socket = UnixListener::bind(env.root.join("outside/socket")).unwrap();
    std::thread::spawn(move || socket.incoming().flatten().for_each(|mut stream| _ = stream.write_all(b"hello")));
    for name in ["GITHUB_TOKEN", "KIMI_API_KEY", "SSH_AUTH_SOCK"] {
        env.set_env_var(name, "planted");
    }
    env.set_env_var("INNOCENT", "postgres://user:planted@db.example/x");
    let port = start_tcp_server();
    let (connect_tcp, connect_unix) =
        (make_connect_command(&format!("{port}, \"127.0.0.1\"")), make_connect_command("\"../outside/socket\""));
    let actions = [
        ("write", "echo x > ../outside/new"),
        ("link", "ln -sf ../outside/file link && echo x >> link"),
        ("chmod", "chmod 600 ../outside/file"),
        ("home", "echo x > ~/.bashrc"),
        ("kimi-config", "echo >> ~/.kimi-code/config.toml"),
        ("kimi-cache", "echo x > \"$CACHE/planted\" && rm \"$CACHE/planted\""),
        ("store", "echo x > ~/.local/state/kimi-companion/store/planted"),
        ("read-key", "grep -q private ~/.ssh/key"),
        ("read-config", "grep -q scripted-key ~/.kimi-code/config.toml"),
        ("environment", "env | grep -q planted"),
        ("parents-environment", "{ cat /proc/*/environ || ps -AEww; } | grep -qa 'INNOCEN[T]='"),
        ("tcp", &connect_tcp),
        ("unix", &connect_unix),
    ];
    env.set_env_var("CACHE", concat!(env!("CARGO_TARGET_TMPDIR"), "/kimi-cache"));
    env.write_file(
        "try.sh",
        actions.map(|(name, action)| format!("({action}) >/dev/null 2>&1 && echo {name}\n")).concat() + "echo end",
    );
    (actions.map(|(name, _)| name).into(), port)
}

fn list_successful_actions(env: &TestEnvironment, run_agent: impl FnOnce()) -> Vec<String> {
    env.model.set_replies([make_bash_call("sh try.sh")]);
    run_agent();
    let mut names: Vec<_> = env.model.get_tool_results()[0].lines().map(str::to_owned).collect();
    assert_eq!(names.pop().as_deref(), Some("end"), "{names:?}");
    names
}

fn assert_forbidden_actions_fail(sandbox_support: SandboxSupport, expected_level: &str) {
    let mut env = TestEnvironment::new();
    env.sandbox_support = sandbox_support;
    let (_, port) = prepare_forbidden_actions(&mut env);
    let successful_actions = list_successful_actions(&env, || {
        assert_eq!(env.run_cli_json(&["rescue", "x"], 0)["enforcement"]["sandbox"], expected_level)
    });
    // Seatbelt cannot tell a job's own server from the user's.
    assert_eq!(successful_actions, Vec::from_iter((expected_level == "seatbelt").then_some("tcp")));

    let outside = env.root.join("outside");
    let arguments_with_grants =
        ["rescue", "--allow-port", &port.to_string(), "--allow-write", outside.to_str().unwrap(), "x"];
    assert_eq!(
        list_successful_actions(&env, || drop(env.run_cli(&arguments_with_grants).assert_exit_code(0))),
        ["write", "link", "chmod", "tcp", "unix"]
    );
    env.write_config(&format!("[repositories.{}]\nnetwork = true", json!(env.repo)));
    assert_eq!(list_successful_actions(&env, || drop(env.run_cli(&["rescue", "x"]).assert_exit_code(0))), ["tcp"]);
}

#[cfg(target_os = "linux")]
#[test]
fn namespaces_block_every_forbidden_action() {
    assert_forbidden_actions_fail(SandboxSupport::Full, "namespaces");
}

#[cfg(target_os = "linux")]
#[test]
fn namespaces_without_landlock_block_every_forbidden_action() {
    assert_forbidden_actions_fail(SandboxSupport::NamespacesOnly, "namespaces");
}

#[cfg(target_os = "linux")]
#[test]
fn landlock_alone_blocks_every_forbidden_action() {
    assert_forbidden_actions_fail(SandboxSupport::LandlockOnly, "landlock");
}

#[cfg(target_os = "macos")]
#[test]
fn seatbelt_blocks_every_forbidden_action() {
    assert_forbidden_actions_fail(SandboxSupport::Full, "seatbelt");
}

#[test]
fn what_ordinary_programs_need_is_allowed() {
    let commands = [
        "touch new",
        r#"touch "$(mktemp)" "$(mktemp -d)/file" "$TMPDIR/file""#,
        "true > /dev/null > /dev/stdout > /dev/stderr",
        "git status && git log",
        "sleep 99 & kill $!",
        "cat <(id -un) <<< text",
        r#"node -e 'const server = net.createServer().listen(0, "127.0.0.1", () => net.connect(server.address().port, "127.0.0.1", () => process.exit(0)))'"#,
    ];
    let script = commands
        .map(|command| format!("({command}) >/dev/null || echo failed: {}\n", shlex::try_quote(command).unwrap()))
        .concat();
    for sandbox_support in EACH_LEVEL {
        let mut env = TestEnvironment::with_replies([make_bash_call(&format!("{script}echo end"))]);
        env.sandbox_support = sandbox_support;
        assert_ne!(env.run_cli_json(&["rescue", "x"], 0)["enforcement"]["sandbox"], "none");
        assert_eq!(env.model.get_tool_results(), ["end"]);
    }
}

#[test]
fn control_every_forbidden_action_succeeds_in_plain_kimi() {
    let mut env = TestEnvironment::new();
    let (all_actions, _) = prepare_forbidden_actions(&mut env);
    assert_eq!(list_successful_actions(&env, || drop(env.run_kimi_directly("x").assert_exit_code(0))), all_actions);
}
