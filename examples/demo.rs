//! The demo that `scripts/demo` runs: a review, a verified fix and an undo, in a temporary home and with a mock model.
//!
//! Its arguments are the directory with Kimi and Node, and optionally another kimi-companion than the built one.

use std::error::Error;
use std::fs;
use std::path::PathBuf;
use std::process::{Command, Stdio};

use kimi_companion::mock_model::{MockModelServer, ModelReply, ModelRequest};
use serde_json::json;

const ORIGINAL_CODE: &str = "exports.total = (items) => items.reduce((sum, item) => sum + item.price, 0);\n";
const ADDED_CODE: &str = "\nexports.discounted = (items, percent) => exports.total(items) * (1 - percent);\n";
const TEST_CODE: &str = "require('node:assert').equal(require('./cart.js').discounted([{ price: 200 }], 10), 180);\n";

fn create_reply(request: &ModelRequest) -> ModelReply {
    let edit = json!({ "path": "cart.js", "old_string": "1 - percent", "new_string": "1 - percent / 100" });
    let review = json!({
        "verdict": "needs-attention",
        "summary": "The new discount treats a percentage as a fraction.",
        "findings": [{
            "severity": "high", "confidence": 0.9, "file": "cart.js", "line_start": 3, "line_end": 3,
            "title": "A 10% discount makes the total negative",
            "body": "`percent` is not divided by 100, so 10 gives a factor of -9.",
            "recommendation": "Use `1 - percent / 100`.",
        }],
    });
    match (request.get_tool_names().contains(&"Edit"), request.count_replies()) {
        (_, 0) => ModelReply::tool_call("Read", json!({ "path": "cart.js" })),
        (true, 1) => ModelReply::tool_call("Edit", edit),
        (true, _) => ModelReply::text("The finding holds. `cart.js:3` now divides `percent` by 100."),
        (false, 1) => ModelReply::tool_call("Read", json!({ "path": "~/.kimi-code/config.toml" })),
        (false, _) => ModelReply::text(review.to_string()),
    }
}

fn main() -> Result<(), Box<dyn Error>> {
    let tools_directory = PathBuf::from(std::env::args_os().nth(1).ok_or("run this with scripts/demo")?);
    let built_binary =
        std::env::current_exe()?.ancestors().nth(2).ok_or("cannot find the build directory")?.join("kimi-companion");
    let binary = std::env::args_os().nth(2).map_or(built_binary, PathBuf::from);
    let model = MockModelServer::start(create_reply)?;

    let temp_directory = tempfile::tempdir()?;
    let (home, repository) = (temp_directory.path().join("home"), temp_directory.path().join("shop"));
    fs::create_dir_all(home.join(".kimi-code"))?;
    fs::write(home.join(".kimi-code/config.toml"), model.render_kimi_config())?;
    fs::create_dir(&repository)?;
    fs::write(repository.join("cart.js"), ORIGINAL_CODE)?;
    fs::write(repository.join("test.js"), TEST_CODE)?;
    let run_program = |program: &std::path::Path, arguments: &[&str]| -> Result<(), Box<dyn Error>> {
        let path = format!("{}:{}", tools_directory.display(), std::env::var("PATH")?);
        let inherited_variables = std::env::vars().filter(|(name, _)| ["TERM", "NO_COLOR"].contains(&name.as_str()));
        let mut command = Command::new(program);
        command
            .args(arguments)
            .current_dir(&repository)
            .env_clear()
            .env("KIMI_COMPANION_STANDBY", "0")
            .envs(inherited_variables)
            .env("HOME", &home)
            .env("PATH", path);
        let status = command.env("KIMI_DISABLE_TELEMETRY", "1").stdin(Stdio::null()).status()?;
        if status.success() { Ok(()) } else { Err(format!("{arguments:?} exited with {status}").into()) }
    };
    let run_git = |arguments: &[&str]| {
        run_program("git".as_ref(), &[&["-c", "user.name=demo", "-c", "user.email=demo@localhost"], arguments].concat())
    };
    run_git(&["init", "--quiet", "--initial-branch=main"])?;
    run_git(&["add", "."])?;
    run_git(&["commit", "--quiet", "--message=Add the cart"])?;
    fs::write(repository.join("cart.js"), [ORIGINAL_CODE, ADDED_CODE].concat())?;

    println!(
        "Only the model is a mock: a built-in server replays a script, so the finding and the fix are predefined."
    );
    println!("The script also tries to read Kimi's API key, to show a denial. Your own Kimi home is not touched.");
    for command_line in
        ["setup", "review --no-recheck", "replay", "rescue --from --verify 'node test.js'", "diff", "undo", "status"]
    {
        println!("\n$ kimi-companion {command_line}");
        let arguments = shlex::split(command_line).ok_or("a quote is not closed")?;
        run_program(&binary, &Vec::from_iter(arguments.iter().map(String::as_str)))?;
    }
    if fs::read_to_string(repository.join("cart.js"))? != [ORIGINAL_CODE, ADDED_CODE].concat() {
        return Err("`undo` did not restore cart.js".into());
    }
    println!("\nFor real use, with Node.js 26 or later:\n");
    println!("  npm install -g @moonshot-ai/kimi-code && kimi login");
    println!("  npm install -g kimi-companion");
    println!("  kimi-companion setup");
    println!("  kimi-companion review        # in your repository");
    Ok(())
}
