//! Looks up a pull request, and fetches its commits without changing a ref, the index or the working tree.

use std::num::NonZeroU32;
use std::path::Path;

use serde::Deserialize;

use super::command::{PullRequestAddress, run_gh};
use crate::error::{Error, ErrorCode, Result};
use crate::git::GitCommand;
use crate::review::{PullRequest, PullRequestTarget};
use crate::secrets::mask_secrets;

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct PullRequestView {
    url: String,
    title: String,
    body: String,
    base_ref_oid: String,
    head_ref_oid: String,
}

/// `gh` chooses the repository, from `GH_REPO` or the remotes of `workspace`.
pub fn fetch_pull_request(workspace: &Path, number: NonZeroU32) -> Result<PullRequestTarget> {
    let arguments = ["pr", "view", &number.to_string(), "--json=url,title,body,baseRefOid,headRefOid"];
    let views = run_gh::<PullRequestView>(workspace, &arguments, None).map_err(|failure| {
        let is_wrong_input =
            ["Could not resolve to a", "git remotes"].iter().any(|it| failure.error.message.contains(it));
        let hint = "Check the number, and choose the repository with `gh repo set-default` or GH_REPO.";
        match is_wrong_input {
            true => Error { code: ErrorCode::Usage, ..failure.error }.with_hint(hint),
            false => failure.error,
        }
    })?;
    let is_object_id = |id: &str| id.len() >= 40 && id.bytes().all(|byte| byte.is_ascii_hexdigit());
    let view = views.into_iter().find(|view| is_object_id(&view.base_ref_oid) && is_object_id(&view.head_ref_oid));
    let PullRequestView { url, title, body, base_ref_oid, head_ref_oid } =
        view.ok_or_else(|| Error::system(format!("gh did not name the commits of pull request {number}.")))?;
    let pull_request = PullRequest { number, url, base_commit: base_ref_oid, head_commit: head_ref_oid };
    fetch_commits(workspace, &pull_request)?;
    Ok(PullRequestTarget { pull_request, title, description: body })
}

/// Tries the remote that names the repository, and then the repository's own URL with the credentials of `gh`.
fn fetch_commits(workspace: &Path, pull_request: &PullRequest) -> Result<()> {
    let commits = [&pull_request.base_commit, &pull_request.head_commit];
    // It fails unless both commits and their history are in the repository.
    let presence_check =
        GitCommand::new(workspace, "rev-list").env("GIT_NO_LAZY_FETCH", "1").args(["--quiet", "--objects"]);
    if presence_check.args(commits).args(["--not", "--all"]).read_bytes().is_ok() {
        return Ok(());
    }
    let create_fetch = |source: &str| {
        let options = ["--quiet", "--no-tags", "--no-write-fetch-head", "--no-recurse-submodules", "--no-auto-gc"];
        GitCommand::new(workspace, "fetch").args(options).args(["--end-of-options", source]).args(commits)
    };
    let remote = find_remote(workspace, &PullRequestAddress::parse(&pull_request.url)?)?;
    if remote.is_some_and(|remote| create_fetch(&remote).read_bytes().is_ok()) {
        return Ok(());
    }
    // The empty value disables the user's helpers, which would store the token.
    let helpers = ["credential.helper=", "credential.helper=!gh auth git-credential"];
    let repository_url = pull_request.get_repository_url();
    create_fetch(&format!("{repository_url}.git")).with_config(&helpers).read_bytes().map(drop).map_err(|error| {
        let message = format!("Cannot fetch pull request {}: {}", pull_request.number, mask_secrets(&error.message));
        Error::system(message).with_hint(format!("Check that git can fetch from {repository_url}."))
    })
}

fn find_remote(workspace: &Path, address: &PullRequestAddress) -> Result<Option<String>> {
    let PullRequestAddress { host, owner, repository, .. } = address;
    let expected = format!("/{host}/{owner}/{repository}").to_lowercase();
    let is_match = |url: &str| {
        let url = url.to_lowercase().replace([':', '@'], "/");
        url.trim_end_matches('/').trim_end_matches(".git").ends_with(&expected)
    };
    let output = GitCommand::new(workspace, "remote").arg("--verbose").read_text()?;
    let mut remotes = output.lines().filter_map(|line| line.split_once(" (fetch)")?.0.split_once('\t'));
    Ok(remotes.find(|(_, url)| is_match(url)).map(|(name, _)| name.to_owned()))
}
