use std::os::unix::fs::symlink;

use crate::support::*;

fn render_definition(name: &str) -> String {
    format!("---\nname: {name}\ndescription: Does the work of {name}.\n---\nSteps.\n")
}

fn list_names(items: &Value) -> Vec<&str> {
    items.as_array().unwrap().iter().map(|item| item["name"].as_str().unwrap()).collect()
}

#[test]
fn items_listed_as_loaded_match_what_kimi_loads() {
    let env = TestEnvironment::new();
    let (kimi_home, plugin) = (env.get_kimi_home(), env.root.join("plugin"));
    env.edit_kimi_config(|config| format!("extra_skill_dirs = ['~/more']\n{config}"));
    let (home, repo) = (&env.home, &env.repo);
    for (directory, name) in [
        (kimi_home.join("skills"), "skill-in-home"),
        (home.join(".agents/skills"), "skill-shared"),
        (home.join("more"), "skill-extra"),
        (repo.join(".kimi-code/skills"), "skill-in-project"),
        (repo.join(".agents/skills/group"), "skill-nested"),
        (repo.join(".kimi/skills"), "skill-legacy"),
        (repo.join("skills"), "skill-at-root"),
        (plugin.join("skills"), "skill-of-plugin"),
    ] {
        write_file(directory.join(name).join("SKILL.md"), render_definition(name).replace('\n', "\r\n"));
    }
    env.write_file(".kimi-code/agents/file.md", render_definition("agent-in-project"));
    write_file(plugin.join("agents/file.md"), render_definition("agent-of-plugin"));
    write_file(plugin.join("kimi.plugin.json"), json!({ "name": "tools", "skills": "./skills/" }).to_string());
    let record = json!({ "id": "tools", "root": plugin, "enabled": true, "source": "local-path" });
    write_file(kimi_home.join("plugins/installed.json"), json!({ "version": 1, "plugins": [record] }).to_string());
    env.write_file("AGENTS.md", "text of AGENTS.md");
    env.write_file("CLAUDE.md", "text of CLAUDE.md");

    env.model.set_replies([make_read_call("app.py"), make_text_reply("private answer")]);
    env.run_kimi_directly("A title").assert_exit_code(0);
    let request_body = env.model.get_last_request().body.to_string();
    let inventory = env.run_cli_json(&["inventory", "--sessions"], 0);
    assert_eq!(inventory["warnings"], json!([]));
    let plugin = &inventory["plugins"][0];
    let groups =
        [&inventory["instructions"], &inventory["skills"], &inventory["agents"], &plugin["skills"], &plugin["agents"]];
    assert_eq!(groups.map(|group| list_names(group).len()), [2, 6, 1, 1, 1]);
    for item in groups.iter().flat_map(|group| group.as_array().unwrap()) {
        let is_loaded = request_body.contains(&format!("of {}", item["name"].as_str().unwrap()));
        assert_eq!(is_loaded, item["in_jobs"] != "not_read", "{item}");
    }
    assert!(!request_body.contains("of skill-at-root"));
    assert_eq!(inventory["jobs"][0], json!({ "kind": "ask", "tools": ["Read", "Glob", "Grep", "Bash"] }));

    let session = &inventory["sessions"][0];
    assert_eq!((&session["title"], &session["tool_counts"]), (&json!("A title"), &json!({ "Read": 1 })));
    assert!(session["usage"]["output"] == 20 && session["created_at"].is_string());
    let text = env
        .run_cli(&["inventory", "--sessions"])
        .assert_stdout_contains("skill-of-plugin")
        .assert_stdout_contains("Read 1")
        .stdout;
    assert!(!(text + &inventory.to_string()).contains("private answer"));
    assert_eq!(
        env.run_cli_json(&["-C", env.home.to_str().unwrap(), "inventory", "--sessions"], 0)["sessions"],
        json!([])
    );
}

#[test]
fn plugin_paths_cannot_leave_the_plugin_and_an_invalid_file_is_a_warning() {
    let mut env = TestEnvironment::new();
    let (home, outside) = (env.root.join("other-home"), env.root.join("outside"));
    let get_plugin_root = |id: &str| home.join("plugins/managed").join(id);
    let manifest = json!({
        "name": "full", "skills": ["./skills", "./linked", "./../off/skills"], "commands": "./commands",
        "hooks": [{ "event": "Stop", "command": "true" }, { "event": "stop", "command": "true" }],
        "mcpServers": { "db\u{1b}[2J": { "command": "db" }, "escapes": { "command": "./../../run" } },
    });
    write_file(outside.join("stray/SKILL.md"), render_definition("stray"));
    write_file(get_plugin_root("full").join(".kimi-plugin/plugin.json"), format!("\u{feff}{manifest}"));
    write_file(get_plugin_root("full").join("skills/own/SKILL.md"), render_definition("own"));
    write_file(get_plugin_root("full").join("commands/deploy.md"), "Deploy.");
    symlink(&outside, get_plugin_root("full").join("linked")).unwrap();
    symlink(outside.join("stray"), get_plugin_root("full").join("skills/stray")).unwrap();
    symlink(".", get_plugin_root("full").join("skills/loop")).unwrap();
    write_file(get_plugin_root("off").join("kimi.plugin.json"), manifest.to_string());
    write_file(get_plugin_root("off").join("skills/off/SKILL.md"), render_definition("off"));
    write_file(get_plugin_root("broken").join("kimi.plugin.json"), "{ broken");
    write_file(get_plugin_root("broken").join(".kimi-plugin/plugin.json"), manifest.to_string());
    let records =
        ["broken", "full", "off"].map(|id| json!({ "id": id, "root": get_plugin_root(id), "enabled": id != "off" }));
    write_file(home.join("plugins/installed.json"), json!({ "plugins": records }).to_string());
    write_file(home.join("mcp.json"), format!("\u{feff}{}", json!({ "mcpServers": { "mine": { "command": "x" } } })));
    env.write_file(".mcp.json", "[");

    let arguments = ["inventory", "--kimi-home", home.to_str().unwrap()];
    let inventory = env.run_cli_json(&arguments, 0);
    let list_assets = |index: usize| {
        ["skills", "commands", "hooks", "mcp_servers"].map(|key| list_names(&inventory["plugins"][index][key])).concat()
    };
    assert_eq!(
        [list_assets(0), list_assets(1), list_assets(2)],
        [vec![], vec!["own", "deploy", "Stop", "db\u{1b}[2J"], vec![]]
    );
    assert_eq!(list_names(&inventory["mcp_servers"]), ["mine"]);
    let output = env
        .run_cli(&arguments)
        .assert_exit_code(0)
        .assert_stdout_contains("disabled")
        .assert_stderr_contains("byte order mark")
        .assert_stderr_contains("leaves its plugin");
    assert!(
        !output
            .assert_stderr_contains("kimi.plugin.json: it is not valid JSON")
            .assert_stderr_contains(".mcp.json")
            .stdout
            .contains('\u{1b}')
    );
    env.run_cli(&["inventory", "--kimi-home", "nowhere"]).assert_exit_code(2);

    env.set_env_var("KIMI_CODE_HOME", home);
    env.run_cli(&["setup"]).assert_exit_code(0).assert_stderr_contains("tools of these Kimi plugins: full.");
}

#[test]
fn each_item_is_listed_once_with_kimis_precedence_and_enabled_state() {
    let env = TestEnvironment::without_setup();
    let (kimi_home, plugin) = (env.get_kimi_home(), env.root.join("plugin"));
    write_file(kimi_home.join("AGENTS.md"), "text in Kimi's home");
    write_file(env.home.join(".agents/agents.md"), "shared text");
    env.write_file("agents.md", "shadowed text");
    env.write_file("AGENTS.md", "text of the project");
    env.run_kimi_directly("x").assert_exit_code(0);
    assert!(env.model.has_received("shared text") && !env.model.has_received("shadowed text"));
    assert_eq!(list_names(&env.run_cli_json(&["inventory"], 0)["instructions"]).len(), 3);

    let name = "db\u{9b}2J\u{202e}";
    write_file(kimi_home.join("mcp.json"), json!({ "mcpServers": { name: { "command": "true" } } }).to_string());
    let servers = json!({ "a": { "command": "true" }, "b": { "command": "true", "enabled": false } });
    write_file(plugin.join("kimi.plugin.json"), json!({ "name": "p", "mcpServers": servers }).to_string());
    let capabilities = json!({ "mcpServers": { "a": { "enabled": false }, "b": { "enabled": true } } });
    let record = json!({ "id": "p", "root": plugin, "enabled": true, "capabilities": capabilities });
    write_file(kimi_home.join("plugins/installed.json"), json!({ "plugins": [record] }).to_string());
    let output = env.run_cli(&["-C", env.home.to_str().unwrap(), "inventory", "--json"]).assert_exit_code(0);
    assert!(!output.stdout.contains(['\u{9b}', '\u{202e}']));
    let inventory = output.parse_json();
    assert_eq!((list_names(&inventory["instructions"]).len(), list_names(&inventory["mcp_servers"])), (2, vec![name]));
    let servers = &inventory["plugins"][0]["mcp_servers"];
    assert_eq!([&servers[0]["in_jobs"], &servers[1]["in_jobs"]], ["disabled", "tools_denied"]);
}
