//! Jobs on the config and the credentials that `kimi login` writes.

use crate::support::*;
use crate::swarm::set_swarm_script;

fn create_logged_in_env() -> (TestEnvironment, OauthServer) {
    let mut env = TestEnvironment::new();
    let server = OauthServer::log_in(&mut env);
    (env, server)
}

fn get_login_check(env: &TestEnvironment, expected_exit_code: i32) -> Value {
    let report = env.run_cli_json(&["doctor"], expected_exit_code);
    report["checks"].as_array().unwrap().iter().find(|check| check["name"] == "login").unwrap().clone()
}

#[test]
fn every_job_kind_runs_on_a_login_and_refreshes_its_token() {
    let (env, server) = create_logged_in_env();
    env.write_file("new.py", "x = 1\n");
    let jobs: [(&[&str], _); 7] = [
        (&["ask", "x"], make_read_call("app.py")),
        (&["review", "--thinking", "off"], make_review_reply(&[])),
        (&["challenge"], make_review_reply(&[])),
        (&["rescue", "x"], make_bash_call("echo fixed > fix.txt")),
        (&["pursue", "x"], make_goal_update_call("complete")),
        (&["swarm", "x"], make_swarm_call(&["a", "b"])),
        (&["swarm", "--write", "x"], make_swarm_call(&["a", "b"])),
    ];
    for (index, (arguments, first_reply)) in jobs.into_iter().enumerate() {
        set_swarm_script(&env, vec![first_reply], |item, _| make_text_reply(item));
        expire_access_token(&env);
        assert_eq!(env.run_cli_json(arguments, 0)["model"], LOGIN_MODEL_ALIAS, "{arguments:?}");
        assert_eq!(server.access_state(|state| state.refresh_count), index + 1, "{arguments:?}");
    }
    assert_eq!(env.read_file("fix.txt"), "fixed\n");
    assert!(env.model.get_requests().iter().all(|request| request.body["thinking"]["type"] == "enabled"));
}

#[test]
fn doctor_reports_a_revoked_login() {
    let (env, server) = create_logged_in_env();
    assert_eq!(get_login_check(&env, 0)["status"], "ok");
    server.access_state(|state| state.revoke_login());
    let job =
        env.run_cli(&["ask", "--json", "x"]).assert_exit_code(3).assert_stderr_contains("kimi login").parse_json();
    assert_eq!(job["error"]["code"], "auth");
    let check = get_login_check(&env, 3);
    assert_eq!([&check["status"], &check["fix"]], ["failure", "Run `kimi login`."]);
    assert!(check["detail"].as_str().unwrap().contains("revoked"));
}

#[test]
fn cancel_lets_a_token_refresh_finish() {
    let (env, server) = create_logged_in_env();
    let block_next_refresh = || {
        expire_access_token(&env);
        server.access_state(|state| (state.is_refresh_blocked, state.refresh_count) = (true, 0));
    };
    let wait_for_refresh = || wait_until("Kimi refreshes", || server.access_state(|state| state.refresh_count) == 1);
    let unblock_refresh = || server.access_state(|state| state.is_refresh_blocked = false);

    block_next_refresh();
    env.model.set_script(|_| make_blocked_reply());
    let id = env.start_background_job(&["ask", "x"]);
    wait_for_refresh();
    let cancel = env.spawn_cli(&["cancel", &id]);
    let log_path = env.get_job_directory(&id).join("events.jsonl");
    wait_until("the job is stopping", || std::fs::read_to_string(&log_path).unwrap().contains("stop_requested"));
    // The service is slower than the 300 ms between SIGTERM and SIGKILL.
    std::thread::sleep(std::time::Duration::from_secs(1));
    unblock_refresh();
    CommandOutput::from(cancel).assert_exit_code(0).assert_stdout_contains("is cancelled");
    env.model.set_replies([]);
    expire_access_token(&env);
    env.run_cli(&["ask", "x"]).assert_exit_code(0);

    // The control: a refresh that never finishes does not hold up `cancel`, and the login is lost.
    block_next_refresh();
    let id = env.start_background_job(&["ask", "x"]);
    wait_for_refresh();
    env.run_cli(&["cancel", &id]).assert_exit_code(0);
    unblock_refresh();
    assert_eq!(env.run_cli_json(&["ask", "x"], 3)["error"]["code"], "auth");
}
