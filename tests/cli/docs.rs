//! Checks the documentation against the CLI definition.

use std::fs;
use std::path::{Path, PathBuf};

use clap::{CommandFactory, Parser};
use kimi_companion::cli::Cli;

use crate::support::*;

fn list_doc_pages() -> Vec<PathBuf> {
    let docs = fs::read_dir(get_project_path("docs")).unwrap().map(|entry| entry.unwrap().path());
    docs.filter(|page| page.extension().unwrap() == "md")
        .chain(["README.md", "AGENTS.md", "CHANGELOG.md"].map(get_project_path))
        .collect()
}

fn read_shell_lines(page: &Path) -> Vec<String> {
    let text = fs::read_to_string(page).unwrap();
    text.split("```sh\n")
        .skip(1)
        .flat_map(|rest| rest.split("```").next().unwrap().lines())
        .map(str::to_owned)
        .collect()
}

#[test]
fn commands_page_matches_the_help_output() {
    let render_help = |subcommand: &[&str]| {
        CommandOutput::capture(
            std::process::Command::new(BINARY)
                .env_clear()
                .args(subcommand)
                .arg("--help")
                .stdout(std::process::Stdio::piped()),
        )
        .assert_exit_code(0)
        .stdout
    };
    let page = fs::read_to_string(get_project_path("docs/commands.md")).unwrap();
    let mut expected = format!("{}```text\n{}```\n", page.split("```text").next().unwrap(), render_help(&[]));
    for subcommand in Cli::command()
        .get_subcommands()
        .filter(|subcommand| !subcommand.is_hide_set())
        .map(|subcommand| subcommand.get_name())
    {
        expected += &format!("\n## {subcommand}\n\n```text\n{}```\n", render_help(&[subcommand]));
    }
    let expected: String = expected.lines().map(|line| format!("{}\n", line.trim_end())).collect();
    if std::env::var_os("UPDATE_DOCS").is_some() {
        fs::write(get_project_path("docs/commands.md"), &expected).unwrap();
    }
    assert!(page == expected, "docs/commands.md was out of date; `UPDATE_DOCS=1 scripts/test docs::` rewrites it");
}

#[test]
fn man_page_and_completions_contain_every_option() {
    let (env, mut cli) = (TestEnvironment::without_setup(), Cli::command());
    cli.build();
    let options = cli
        .get_subcommands()
        .flat_map(|subcommand| subcommand.get_arguments())
        .filter(|argument| !argument.is_hide_set());
    let options: Vec<_> = options.filter_map(|option| option.get_long()).collect();
    assert!(options.contains(&"allow-port"));
    for subcommand in [&["man"][..], &["completions", "bash"], &["completions", "zsh"]] {
        let text = env.run_cli(subcommand).assert_exit_code(0).stdout.replace("\\-", "-");
        options
            .iter()
            .for_each(|option| assert!(text.contains(&format!("--{option}")), "{subcommand:?} lacks {option}"));
    }
}

#[test]
fn translated_guides_contain_the_readme_commands() {
    for language in ["zh-CN", "fr", "ja"] {
        assert_eq!(
            read_shell_lines(&get_project_path(&format!("docs/guide.{language}.md"))),
            read_shell_lines(&get_project_path("README.md"))
        );
    }
}

#[test]
fn every_documented_command_parses() {
    let lines: Vec<_> = list_doc_pages()
        .iter()
        .flat_map(|page| read_shell_lines(page))
        .filter_map(|line| line.split(" | ").find(|command| command.starts_with("kimi-companion ")).map(str::to_owned))
        .collect();
    assert!(lines.len() > 20);
    for line in lines {
        let arguments =
            shlex::split(&line).unwrap().into_iter().take_while(|word| !["|", ">", "&&"].contains(&word.as_str()));
        assert!(Cli::try_parse_from(arguments).is_ok(), "{line}");
    }
}

#[test]
fn example_job_document_has_the_fields_of_a_real_one() {
    fn list_field_names(document: &str) -> Vec<String> {
        let document: Value = document.parse().unwrap();
        let objects =
            ["", "/usage", "/enforcement", "/verify", "/changes/0"].map(|path| document.pointer(path).unwrap());
        objects.iter().flat_map(|object| object.as_object().unwrap().keys().cloned()).collect()
    }
    let page = fs::read_to_string(get_project_path("docs/json.md")).unwrap();
    let example = page.split("```json\n").nth(1).unwrap().split("```").next().unwrap();
    let snapshot = include_str!("snapshots/cli__public_formats__rescue.snap").rsplit("---\n").next().unwrap();
    assert_eq!(list_field_names(example), list_field_names(snapshot));
}

#[test]
fn every_relative_link_resolves() {
    for page in list_doc_pages() {
        let text = fs::read_to_string(&page).unwrap();
        for link in text
            .split("](")
            .skip(1)
            .map(|rest| rest.split(')').next().unwrap())
            .filter(|link| !link.starts_with("http"))
        {
            let (file, anchor) = link.split_once('#').unwrap_or((link, ""));
            let target = if file.is_empty() { page.clone() } else { page.with_file_name(file) };
            assert!(target.exists(), "{}: {link}", page.display());
            let is_anchor_heading = |line: &str| {
                line.starts_with('#') && line.trim_start_matches(['#', ' ']).to_lowercase().replace(' ', "-") == anchor
            };
            assert!(
                anchor.is_empty() || fs::read_to_string(target).unwrap().lines().any(is_anchor_heading),
                "{}: {link}",
                page.display()
            );
        }
    }
}
