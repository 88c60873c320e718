//! What the model is told about its job. It accompanies the task, because the system prompt is the same for every job,
//! so that a provider's cache can hit, and a resumed session cannot change it.

use std::path::{Path, PathBuf};

use serde_json::json;

use super::steering::SteeringInbox;
use crate::error::{Context, Result};
use crate::fs::{MountTable, create_private_directory};
use crate::git::GitCommand;
use crate::job::{Checkout, GoalSpec, Grants, LaunchSpec, Plan, Workflow};
use crate::kimi::instructions::list_fallback_files;
use crate::text::{MAX_LISTED_NAMES, truncate_list};

#[derive(Default)]
pub struct JobBriefing {
    /// What also applies to the children of a swarm.
    access_lines: Vec<String>,
    task_lines: Vec<String>,
    /// Those that Kimi does not send by itself, as paths in the sandbox.
    pub(super) instruction_files: Vec<PathBuf>,
}

impl JobBriefing {
    /// `dirty_paths` were uncommitted when the job started. Runs git, for a job that writes.
    pub fn new(
        plan: &Plan,
        launch: &LaunchSpec,
        mounts: &MountTable,
        temp_directory: &Path,
        dirty_paths: &[String],
    ) -> Self {
        let (root, cwd) = (launch.workspace.get_visible_root(), launch.workspace.get_visible_working_directory());
        // A review's prompt has the base revision's.
        let instruction_files =
            if plan.get_review_spec().is_some() { Vec::new() } else { list_fallback_files(mounts, root, &cwd) };
        let mut access_lines = Vec::from_iter(describe_paths("Also readable", &launch.grants.allow_read));
        if !launch.workspace.is_writable() {
            let export_line = format!(
                "This directory is an export of the revision. For history, use `git -C {}`.",
                json!(launch.workspace.root.to_string_lossy())
            );
            let is_export = launch.has_shell() && launch.workspace.get_temporary_checkout().is_some();
            access_lines.extend(is_export.then_some(export_line));
            return Self { access_lines, task_lines: Vec::new(), instruction_files };
        }
        access_lines.extend(describe_paths("Also writable", &launch.grants.allow_write));
        access_lines.push(format!("Temporary directory ($TMPDIR): {}", temp_directory.display()));
        if launch.has_shell() {
            access_lines.extend(describe_command_access(&launch.grants));
        }
        access_lines.push(describe_checkout(&launch.workspace.checkout).into());
        let verify_command = plan.workflow.get_prompt_spec().and_then(|spec| spec.verify_command.as_ref());
        let verify_line = verify_command.map(|command| format!("After you answer, this must pass: {command}"));
        let task_lines =
            [describe_limits(plan), describe_repository(launch, dirty_paths)].into_iter().chain(verify_line);
        let resume_line = match launch.workspace.get_worktree() {
            Some(_) => {
                "Your earlier edits are kept. Temporary files, installed packages and commits on this branch are gone."
            }
            None => "Your earlier temporary files are gone.",
        };
        let task_lines = task_lines.chain(plan.resume.as_ref().map(|_| resume_line.into()));
        Self { access_lines, task_lines: task_lines.collect(), instruction_files }
    }

    pub fn describe_steering(&mut self, inbox: &SteeringInbox) {
        self.access_lines.push(inbox.describe_tag());
    }

    /// Copies `images` to `directory`, which file tools can read, and names the copies.
    pub fn attach_images(&mut self, images: &[PathBuf], directory: &Path) -> Result<()> {
        for (index, image) in images.iter().enumerate() {
            let copy_directory = directory.join(format!("image-{index}"));
            let copy_path = copy_directory.join(image.file_name().unwrap_or_default());
            create_private_directory(&copy_directory)?;
            std::fs::copy(image, &copy_path).with_context(format_args!("attach {}", image.display()))?;
            self.access_lines
                .push(format!("The user attached an image. Open it first: {}", json!(copy_path.to_string_lossy())));
        }
        Ok(())
    }

    pub fn format_for_main_agent(&self) -> Option<String> {
        format_lines(&[&self.access_lines[..], &self.task_lines].concat())
    }

    pub fn format_for_child(&self) -> Option<String> {
        format_lines(&self.access_lines)
    }
}

fn format_lines(lines: &[String]) -> Option<String> {
    (!lines.is_empty()).then(|| format!("This job:\n- {}", lines.join("\n- ")))
}

fn describe_list(label: &str, items: impl Iterator<Item = String>) -> Option<String> {
    items.reduce(|list, item| format!("{list}, {item}")).map(|list| format!("{label}: {list}"))
}

fn describe_paths(label: &str, paths: &[PathBuf]) -> Option<String> {
    describe_list(label, paths.iter().map(|path| path.display().to_string()))
}

fn describe_command_access(grants: &Grants) -> Vec<String> {
    let network = match grants {
        Grants { no_sandbox: true, .. } => "Commands have no sandbox, and can reach the network.".into(),
        Grants { network: true, .. } => "Commands can reach the network.".into(),
        _ => {
            let label = if grants.needs_proxy() { "Through $HTTPS_PROXY, commands can" } else { "Commands can" };
            describe_list(&format!("{label} reach only"), grants.list_destinations().into_iter())
                .unwrap_or("Commands have no network.".into())
        }
    };
    let variables =
        describe_list("Variables passed to commands", grants.env.iter().map(|variable| variable.name.clone()));
    [network].into_iter().chain(variables).collect()
}

fn describe_checkout(checkout: &Checkout) -> &'static str {
    match checkout {
        Checkout::Worktree(_) | Checkout::MountedWorktree(_) => {
            "You work in a worktree, a copy of the user's checkout; they get your changes as a patch."
        }
        _ => "You edit the user's own checkout. Git is read-only: no add, commit, stash, checkout or reset.",
    }
}

fn describe_limits(plan: &Plan) -> String {
    let turns = match plan.workflow {
        Workflow::Goal(_, GoalSpec { max_turns: Some(max_turns) }) => format!(" and {max_turns} turns"),
        _ => String::new(),
    };
    format!("Budget: {}{turns}", humantime::format_duration(plan.limits.time_budget))
}

/// Names come from the repository, so they are quoted.
fn describe_repository(launch: &LaunchSpec, dirty_paths: &[String]) -> String {
    let branch = GitCommand::new(&launch.workspace.root, "symbolic-ref").args(["--short", "HEAD"]).read_text();
    let head = branch.map_or("Detached HEAD".into(), |branch| format!("Branch {}", json!(branch)));
    let quoted_paths = truncate_list(dirty_paths.iter().map(|path| json!(path).to_string()), MAX_LISTED_NAMES);
    format!("{head}, {}", describe_list("uncommitted", quoted_paths).unwrap_or("clean".into()))
}
