//! Servers and connections on loopback at the `landlock` level.

use std::net::TcpListener;

use crate::support::*;

/// Prints the outcome of each connection. Its argument is the port of a service of the machine.
const CONNECT_SCRIPT: &str = r#"
import net from "node:net";
const listen = (options) => new Promise((resolve) => {
    const server = net.createServer((socket) => socket.end()).listen(options, () => resolve(server.address()));
});
const connect = (name, options) => new Promise((resolve) => {
    net.connect(options, () => resolve("ok")).on("error", (error) => resolve(error.code));
}).then((outcome) => console.log(name, outcome));
const [exact, wildcard] = [await listen({ host: "127.0.0.1", port: 0 }), await listen({ port: 0 })];
await connect("own", { host: "localhost", port: exact.port });
await connect("own-wildcard", { host: "0.0.0.0", port: wildcard.port });
await connect("own-unix", { path: await listen({ path: `${process.env.TMPDIR ?? "."}/socket` }) });
await connect("service", { host: "127.0.0.1", port: process.argv[2] });
await connect("service-alias", { host: "127.0.0.2", port: process.argv[2] });
process.exit();
"#;

fn create_landlock_env() -> TestEnvironment {
    let mut env = TestEnvironment::new();
    env.sandbox_support = SandboxSupport::LandlockOnly;
    env
}

#[test]
fn command_reaches_its_own_servers_and_only_the_allowed_service() {
    let env = create_landlock_env();
    let service = TcpListener::bind("127.0.0.1:0").unwrap();
    let port = service.local_addr().unwrap().port().to_string();
    let _service_on_alias = TcpListener::bind(format!("127.0.0.2:{port}")).unwrap();
    env.write_file("connect.mjs", CONNECT_SCRIPT);
    let list_outcomes = |options: &[&str]| {
        env.model.set_replies([make_bash_call(&format!("node connect.mjs {port} > outcomes"))]);
        assert_eq!(env.run_cli_json(&[&["rescue", "x"], options].concat(), 0)["enforcement"]["sandbox"], "landlock");
        env.read_file("outcomes").replace("own ok\nown-wildcard ok\nown-unix ok\n", "own servers ok\n")
    };
    assert_eq!(list_outcomes(&[]), "own servers ok\nservice ECONNREFUSED\nservice-alias ECONNREFUSED\n");
    assert_eq!(list_outcomes(&["--allow-port", &port]), "own servers ok\nservice ok\nservice-alias ECONNREFUSED\n");
    assert_eq!(list_outcomes(&["--network"]), "own servers ok\nservice ok\nservice-alias ok\n", "control");
}

#[test]
fn wildcard_server_accepts_only_on_the_loopback_device() {
    let env = create_landlock_env();
    let script = r#"use Socket; socket(S, AF_INET, SOCK_STREAM, 0); listen(S, 1) or die $!;
        print "device ", unpack("i", getsockopt(S, SOL_SOCKET, 62)), "\n";
        print setsockopt(S, SOL_SOCKET, 62, 0) ? "released" : "fixed";"#;
    env.write_file("listen.pl", script);
    for (options, expected) in [(&[][..], "device 1\nfixed"), (&["--network"], "device 0\nreleased")] {
        env.model.set_replies([make_bash_call("perl listen.pl")]);
        env.run_cli(&[&["rescue", "x"], options].concat()).assert_exit_code(0);
        assert_eq!(env.model.get_tool_results()[0].trim(), expected);
    }
}

#[test]
fn port_of_a_closed_server_does_not_open_a_service_that_takes_it() {
    let env = create_landlock_env();
    let serve_once = r#"node -e 'const s = net.createServer().listen(0, "127.0.0.1", () => {
        fs.writeFileSync("port", `${s.address().port}`); s.close() })'"#;
    let connect = make_bash_call("exec 3<> /dev/tcp/127.0.0.1/$(cat port) && echo connected");
    env.model.set_replies([make_bash_call(serve_once), make_blocked_reply(), connect]);
    let job = env.spawn_cli(&["rescue", "x"]);
    env.model.wait_for_blocked_requests(1);
    let _service = TcpListener::bind(format!("127.0.0.1:{}", env.read_file("port"))).unwrap();
    env.model.unblock_requests();
    CommandOutput::from(job).assert_exit_code(0).assert_stderr_contains("--allow-port");
    assert!(env.model.get_tool_results()[1].contains("Connection refused"));
}

#[test]
fn without_pidfd_getfd_listening_is_refused_with_a_note() {
    let mut env = TestEnvironment::with_replies([make_bash_call("node -e 'net.createServer().listen(0).close()'")]);
    env.sandbox_support = SandboxSupport::LandlockWithoutPidfdGetfd;
    env.run_cli(&["rescue", "x"]).assert_exit_code(0).assert_stderr_contains("listen. The user can pass --allow-port");
}
