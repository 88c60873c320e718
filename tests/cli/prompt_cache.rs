//! A provider caches by prefix, so what two requests have in common must come first, in identical bytes.

use crate::support::*;

#[test]
fn two_jobs_of_a_kind_have_the_same_system_prompt_and_tools() {
    let env = TestEnvironment::new();
    env.write_file("lib/a.py", "a = 1\n");
    env.model.set_script(|_| make_error_reply(400, "One request is enough."));
    for subcommand in ["ask", "review", "rescue", "pursue", "swarm"] {
        let [first, second] = [["-C.", "First task"], ["-Clib", "Second task"]].map(|arguments| {
            env.run_cli(&[&[subcommand], &arguments[..]].concat());
            let request = env.model.get_last_request();
            assert!(request.contains_text(arguments[1]), "{subcommand}");
            format!("{}{}", request.body["messages"][0], request.body["tools"])
        });
        assert_eq!(first, second, "{subcommand}");
    }
}

#[test]
fn two_batches_are_identical_up_to_the_end_of_their_rules() {
    let env = TestEnvironment::new();
    env.write_file("REVIEW.md", "Amounts are integer cents.");
    env.commit_all();
    for name in ["a", "b"] {
        env.write_file(
            &format!("{name}.py"),
            (0..9000).map(|line| format!("{name}_{line} = {line}\n")).collect::<String>(),
        );
    }
    env.model.set_script(|_| make_review_reply(&[]));
    env.run_cli(&["review"]).assert_exit_code(0);
    let get_prefix = |request: &ModelRequest| {
        request.body["messages"].to_string().split_once("integer cents.").expect("a batch has the rules").0.to_owned()
    };
    let prefixes: Vec<_> = env.model.get_requests().iter().map(get_prefix).collect();
    assert!(prefixes.len() > 1 && prefixes.iter().all(|prefix| *prefix == prefixes[0]));
}
