use crate::support::*;

pub const SECOND_MODEL_CONFIG: &str =
    "\n[models.spare]\nprovider = 'loopback'\nmodel = 'spare-model'\nmaxContextSize = 131072\n";

#[test]
fn models_are_listed_offline_and_selecting_one_keeps_the_default() {
    let env = TestEnvironment::new();
    env.edit_kimi_config(|config| config + SECOND_MODEL_CONFIG);
    let expected = json!([
        { "alias": "scripted", "provider": "loopback", "context_size": 262_144, "default": true },
        { "alias": "spare", "provider": "loopback", "context_size": 131_072, "default": false },
    ]);
    assert_eq!(env.run_cli_json(&["models"], 0), expected);
    let table = env
        .run_cli(&["models"])
        .assert_exit_code(0)
        .assert_stdout_contains("131072")
        .assert_stdout_contains("kimi login")
        .stdout;
    assert_eq!(env.run_cli(&["setup", "--models"]).assert_exit_code(0).stdout, table);
    env.run_cli(&["ask", "-m", "spar", "hello"]).assert_exit_code(3).assert_stderr_contains("Nearest: spare");
    assert!(env.model.get_requests().is_empty());

    let original_config = std::fs::read_to_string(env.get_kimi_config_path()).unwrap();
    env.run_cli(&["ask", "-m", "spare", "hello"]).assert_exit_code(0);
    assert_eq!(env.model.get_last_request().body["model"], "spare-model");
    assert_eq!(std::fs::read_to_string(env.get_kimi_config_path()).unwrap(), original_config);

    write_file(env.get_kimi_config_path(), format!("\u{feff}{}", original_config.replace('\n', "\r\n")));
    assert_eq!(env.run_cli_json(&["models"], 0), expected);
    write_file(
        env.get_kimi_config_path(),
        format!("\u{feff}{original_config}").encode_utf16().flat_map(u16::to_le_bytes).collect::<Vec<_>>(),
    );
    env.run_cli(&["models"]).assert_exit_code(3).assert_stderr_contains("UTF-16");
}

#[test]
fn model_that_always_thinks_gets_its_lowest_effort_and_an_invalid_effort_is_rejected() {
    let env = TestEnvironment::new();
    let model_config = format!(
        "\n[providers.k]\ntype = 'kimi'\nbase_url = 'http://127.0.0.1:{}/v1'\napi_key = 'key'\n\
         [models.pro]\nprovider = 'k'\nmodel = 'pro'\nmax_context_size = 99999\n\
         capabilities = ['thinking', 'always_thinking', 'tool_use']\nsupport_efforts = ['max', 'high', 'low']\n",
        env.model.get_port()
    );
    env.edit_kimi_config(|config| config + &model_config);
    env.write_config("model = 'pro'\nreview_gate = true");
    env.write_file("new.py", "x = 1\n");
    env.model.set_script(|_| make_review_reply(&[]));
    let get_last_thinking = || env.model.get_last_request().body["thinking"].clone();

    env.run_cli(&["ask", "x"]).assert_exit_code(0);
    assert_ne!(get_last_thinking()["effort"], "low", "control: the default effort");
    env.run_stop_hook();
    assert_eq!(env.get_newest_job()["kind"], "review");
    assert_eq!((&get_last_thinking()["type"], &get_last_thinking()["effort"]), (&json!("enabled"), &json!("low")));
    env.run_cli(&["ask", "--thinking", "hihg", "x"]).assert_exit_code(2).assert_stderr_contains("off, max, high, low");
}

#[test]
fn variables_alone_define_a_model() {
    let mut env = TestEnvironment::without_setup();
    std::fs::remove_file(env.get_kimi_config_path()).unwrap();
    env.set_env_var("KIMI_MODEL_NAME", "platform-model");
    env.set_env_var("KIMI_MODEL_API_KEY", "platform-key");
    env.set_env_var("KIMI_MODEL_BASE_URL", format!("http://127.0.0.1:{}/v1", env.model.get_port()));
    env.install_cached_certificates();
    assert!(!env.run_cli(&["setup"]).assert_exit_code(0).stderr.contains("warning"));
    let expected =
        json!([{ "alias": "platform-model", "provider": "KIMI_MODEL_*", "context_size": 262_144, "default": true }]);
    assert_eq!(env.run_cli_json(&["models"], 0), expected);
    for arguments in [&["ask", "x"][..], &["ask", "-r", "y"], &["ask", "-m", "platform-model", "x"]] {
        let job = env.run_cli_json(arguments, 0);
        assert!(job["model"] == "platform-model" && job["usage_by_model"]["platform-model"] == job["usage"], "{job}");
        assert_eq!(env.model.get_last_request().body["model"], "platform-model");
    }

    env.write_file("new.py", "value = 1\n".repeat(4000));
    let count_batches = |env: &TestEnvironment| {
        env.run_cli_json(&["review", "--dry-run"], 0)["plan"]["workflow"]["review"]["batches"].as_array().unwrap().len()
    };
    assert_eq!(count_batches(&env), 1);
    env.set_env_var("KIMI_MODEL_MAX_CONTEXT_SIZE", "32000");
    assert!(count_batches(&env) > 1);
}

#[test]
fn an_alias_in_the_config_keeps_its_name_when_the_variables_use_it_too() {
    let mut env = TestEnvironment::new();
    env.set_env_var("KIMI_MODEL_NAME", "scripted");
    let models = env.run_cli_json(&["models"], 0);
    assert_eq!([&models[0]["alias"], &models[1]["alias"]], ["env:scripted", "scripted"]);
    assert_eq!([&models[0]["default"], &models[1]["default"]], [true, false]);
}
