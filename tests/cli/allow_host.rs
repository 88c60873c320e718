//! `--allow-host`. Every destination is a loopback mock; commands use the proxy for any address but 127.0.0.1.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::{Arc, Mutex};

use crate::support::*;

/// An HTTP server that also acts as a proxy whose every destination is itself.
struct MockHost {
    address: String,
    requests: Arc<Mutex<Vec<String>>>,
}

impl MockHost {
    fn start(ip_address: &str) -> Self {
        let listener = TcpListener::bind((ip_address, 0)).unwrap();
        let host = Self { address: listener.local_addr().unwrap().to_string(), requests: Arc::default() };
        let requests = host.requests.clone();
        std::thread::spawn(move || listener.incoming().flatten().for_each(|stream| serve_client(&stream, &requests)));
        host
    }

    fn take_requests(&self) -> Vec<String> {
        std::mem::take(&mut self.requests.lock().unwrap())
    }
}

fn serve_client(mut stream: &TcpStream, requests: &Mutex<Vec<String>>) {
    let mut reader = BufReader::new(stream);
    loop {
        let lines: Vec<_> = (&mut reader).lines().map_while(Result::ok).take_while(|line| !line.is_empty()).collect();
        let length = lines.iter().find_map(|line| line.strip_prefix("Content-Length: ")?.parse().ok());
        let mut request = lines.join("\n") + "\n\n";
        (&mut reader).take(length.unwrap_or(0)).read_to_string(&mut request).unwrap();
        requests.lock().unwrap().push(request.clone());
        if !request.starts_with("CONNECT") {
            return drop(stream.write_all(b"HTTP/1.1 200 OK\r\nConnection: close\r\n\r\npackage\n"));
        }
        let status = if request.contains("forbidden.test") { "407 Proxy Authentication Required" } else { "200 OK" };
        stream.write_all(format!("HTTP/1.1 {status}\r\n\r\n").as_bytes()).unwrap();
    }
}

/// Returns the job, and for each of `curl_arguments` whether the request succeeded.
fn run_requests(env: &TestEnvironment, arguments: &[&str], curl_arguments: &[String]) -> (CommandOutput, Vec<bool>) {
    let commands = curl_arguments.iter().map(|arguments| format!("curl -fs {arguments} || echo failed\n"));
    env.model.set_replies([make_bash_call(&format!("{{ {} }} > outcomes", commands.collect::<String>()))]);
    let output = env.run_cli(&[&["--json"], arguments].concat()).assert_exit_code(0);
    (output, env.read_file("outcomes").lines().map(|line| line == "package").collect())
}

fn assert_only_allowed_hosts_are_reached(sandbox_support: SandboxSupport) {
    let mut env = TestEnvironment::new();
    env.sandbox_support = sandbox_support;
    let [allowed, other, local] = ["127.0.0.2", "127.0.0.3", "127.0.0.1"].map(MockHost::start);
    let requests = [
        format!("'http://{}/a?b' --data upload -H 'Host: other.test'", allowed.address),
        format!("--proxytunnel http://{}", allowed.address),
        format!("http://{}", local.address),
        format!("http://{}", other.address),
        format!("--proxytunnel http://{}", other.address),
        format!("--noproxy '*' http://{}", other.address),
    ];
    let arguments = ["rescue", "--allow-host", &allowed.address, "--allow-host", &local.address, "x"];
    let (output, outcomes) = run_requests(&env, &arguments, &requests);
    assert_eq!(outcomes, [true, true, true, false, false, false]);
    assert_eq!(other.take_requests(), [] as [&str; 0]);
    let request = &allowed.take_requests()[0];
    assert!(request.starts_with(&format!("POST /a?b HTTP/1.1\nHost: {}\n", allowed.address)), "{request}");
    assert!(request.ends_with("\n\nupload") && !request.contains("Proxy-"), "{request}");
    assert_eq!(output.parse_json()["enforcement"]["refused_hosts"], json!([other.address]));
    assert!(env.model.get_tool_results()[0].contains(&format!("--allow-host {}", other.address)));

    let suggested_command = output.stderr.split_once("run: kimi-companion ").unwrap().1.lines().next().unwrap();
    let words = shlex::split(suggested_command).unwrap();
    let (_, outcomes) = run_requests(&env, &words.iter().map(String::as_str).collect::<Vec<_>>(), &requests);
    assert_eq!(outcomes, [true, true, true, true, true, false]);
    assert_eq!(run_requests(&env, &["rescue", "--network", "x"], &requests[5..]).1, [true], "control");
}

#[test]
fn with_namespaces_only_allowed_hosts_are_reached() {
    assert_only_allowed_hosts_are_reached(SandboxSupport::Full);
}

#[test]
fn with_landlock_only_allowed_hosts_are_reached() {
    assert_only_allowed_hosts_are_reached(SandboxSupport::LandlockOnly);
}

#[test]
fn wildcard_does_not_reach_a_loopback_address() {
    let (env, host) = (TestEnvironment::new(), MockHost::start("127.0.0.1"));
    let name = host.address.replace("127.0.0.1", "a.localhost");
    env.write_config(&format!("allow_host = ['{}']", name.replace("a.localhost", "*.localhost")));
    let requests = [format!("--noproxy '' http://{name}")];
    let (output, outcomes) = run_requests(&env, &["rescue", "x"], &requests);
    assert_eq!((outcomes, &output.parse_json()["enforcement"]["refused_hosts"]), (vec![false], &json!([name])));
    assert_eq!(run_requests(&env, &["rescue", "--allow-host", &name, "x"], &requests).1, [true], "control");
}

#[test]
fn users_proxy_gets_the_allowed_requests_and_commands_do_not_get_its_password() {
    let (mut env, user_proxy) = (TestEnvironment::new(), MockHost::start("127.0.0.1"));
    for name in ["http_proxy", "https_proxy"] {
        env.set_env_var(name, format!("http://user:planted@{}", user_proxy.address));
    }
    env.set_env_var("no_proxy", "127.0.0.1");
    let requests =
        ["http://registry.test/a", "-p http://registry.test:443", "http://other.test", "-p http://forbidden.test"];
    let arguments = "rescue --allow-host registry.test --allow-host forbidden.test x --verify".split(' ');
    let arguments: Vec<_> = arguments.chain(["! env | grep -q planted"]).collect();
    let (output, outcomes) = run_requests(&env, &arguments, &requests.map(String::from));
    assert_eq!(outcomes, [true, true, false, false]);
    output.assert_stderr_contains("cannot reach forbidden.test:80: your proxy answered 407");
    let requests = user_proxy.take_requests();
    assert!(
        requests[0].starts_with("GET http://registry.test/a ") && requests[1].starts_with("CONNECT registry.test:443 ")
    );
    assert!(requests[..2].iter().all(|request| request.contains("Basic dXNlcjpwbGFudGVk")), "{requests:?}");
    assert!(!requests.concat().contains("other.test"));
}

#[test]
fn option_is_refused_where_it_cannot_be_enforced() {
    let mut env = TestEnvironment::new();
    let arguments = ["rescue", "--allow-host", "registry.test", "x"];
    for option in ["--network", "--no-sandbox"] {
        env.run_cli(&[&arguments[..], &[option]].concat())
            .assert_exit_code(2)
            .assert_stderr_contains("cannot be enforced");
    }
    env.run_cli(&["rescue", "--allow-host", "https://registry.test/", "x"])
        .assert_exit_code(2)
        .assert_stderr_contains("not a URL");
    for sandbox_support in
        [SandboxSupport::LandlockWithoutPidfdGetfd, SandboxSupport::LandlockWithoutListener, SandboxSupport::None]
    {
        env.sandbox_support = sandbox_support;
        env.run_cli(&arguments).assert_exit_code(3).assert_stderr_contains("cannot be enforced");
    }
    assert!(env.model.get_requests().is_empty());
}

#[test]
fn each_attempt_reaches_only_the_allowed_host() {
    let env = TestEnvironment::new();
    let [allowed, other] = ["127.0.0.2", "127.0.0.3"].map(MockHost::start);
    let command = format!("curl -fs http://{} http://{} > conftest.py", allowed.address, other.address);
    env.model.set_script(move |request| match request.count_replies() {
        0 => make_bash_call(&command),
        _ => make_text_reply("Done."),
    });
    // An attempt that changes the settings of a test runner does not stop the other when it passes.
    let options = ["--attempts", "2", "--verify", "test -s conftest.py", "--allow-host", &allowed.address];
    let job = env.run_cli_json(&[&["rescue", "x"][..], &options].concat(), 0);
    assert_eq!((allowed.take_requests().len(), other.take_requests().len()), (2, 0), "{job:#}");
    assert_eq!(job["enforcement"]["refused_hosts"], json!([other.address]));
    for number in ["1", "2"] {
        env.run_cli(&["diff", "--attempt", number]).assert_exit_code(0).assert_stdout_contains("+package\n");
    }
}
