//! A loopback GitHub with one pull request, for the real `gh` and git. Both reach it as their HTTP proxy, so no request
//! leaves the machine. It pages its lists and validates a review as GitHub does.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::path::PathBuf;
use std::process::{Command, Stdio};
use std::sync::{Arc, Mutex, MutexGuard};

use regex::Regex;
use url::Url;

use super::{TestEnvironment, Value, get_tool_path, json};

pub const GITHUB_TOKEN: &str = "mock-token-3f9c1a7e5d41402a";
/// `gh` uses plain HTTP for this host.
const REPOSITORY_URL: &str = "http://github.localhost/acme/shop";
const PULL_PATH: &str = "/repos/acme/shop/pulls/7";
const MAX_PAGE_SIZE: usize = 100;
const MAX_BODY_CHARACTERS: usize = 65_536;

pub struct MockGitHub(Arc<Mutex<GitHubState>>);

#[derive(Default)]
pub struct GitHubState {
    /// A bare repository with `main` and `refs/pull/7/head`.
    pub repository: PathBuf,
    pub description: String,
    /// The accepted requests to create a review, each with `viewerDidAuthor` added.
    pub reviews: Vec<Value>,
    /// The number of REST requests other than GET, and of GraphQL mutations.
    pub write_count: usize,
    /// The status and message with which the next request to create a review fails.
    pub next_review_error: Option<(u16, &'static str)>,
}

struct MockResponse {
    status: u16,
    headers: String,
    body: Vec<u8>,
}

impl MockResponse {
    fn from_json(status: u16, body: Value) -> Self {
        Self { status, headers: "Content-Type: application/json\r\n".into(), body: body.to_string().into_bytes() }
    }

    fn from_error(status: u16, message: &str) -> Self {
        let body = json!({ "message": "Unprocessable Entity", "errors": [message] });
        Self::from_json(status, if status == 422 { body } else { json!({ "message": message }) })
    }
}

impl MockGitHub {
    /// Copies the `main` branch of `env`, adds the remote `origin` to it, and points its commands at the mock.
    pub fn start(env: &mut TestEnvironment) -> Self {
        let repository = env.root.join("github.git");
        env.run_git(&["clone", "--quiet", "--bare", "--no-local", ".", repository.to_str().unwrap()]);
        env.run_git(&["remote", "add", "origin", &format!("{REPOSITORY_URL}.git")]);
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        for name in ["http_proxy", "https_proxy"] {
            env.set_env_var(name, format!("http://{}", listener.local_addr().unwrap()));
        }
        let directories = ["gh-bin", "bin"].map(|name| get_tool_path(name).display().to_string()).join(":");
        env.set_env_var("PATH", format!("{directories}:/usr/local/bin:/usr/bin:/bin:/opt/homebrew/bin"));
        for (name, value) in [
            ("no_proxy", "127.0.0.1"),
            ("GH_HOST", "github.localhost"),
            ("GH_TOKEN", GITHUB_TOKEN),
            ("DO_NOT_TRACK", "1"),
        ] {
            env.set_env_var(name, value);
        }
        let state = Arc::new(Mutex::new(GitHubState { repository, ..GitHubState::default() }));
        let server_state = state.clone();
        std::thread::spawn(move || listener.incoming().flatten().for_each(|it| _ = serve_request(&it, &server_state)));
        Self(state)
    }

    pub fn lock_state(&self) -> MutexGuard<'_, GitHubState> {
        self.0.lock().unwrap()
    }
}

fn serve_request(mut stream: &TcpStream, state: &Mutex<GitHubState>) -> Option<()> {
    let mut reader = BufReader::new(stream);
    let head: Vec<_> = reader.by_ref().lines().map_while(Result::ok).take_while(|line| !line.is_empty()).collect();
    let get_header = |name: &str| {
        head.iter()
            .filter_map(|line| line.split_once(": "))
            .find(|(key, _)| key.eq_ignore_ascii_case(name))
            .map(|it| it.1)
    };
    let mut body = vec![0; get_header("content-length").map_or(0, |length| length.parse().unwrap())];
    reader.read_exact(&mut body).ok()?;
    while get_header("transfer-encoding").is_some() {
        let length = usize::from_str_radix(&reader.by_ref().lines().next()?.ok()?, 16).ok()?;
        let mut chunk = vec![0; length + "\r\n".len()];
        reader.read_exact(&mut chunk).ok()?;
        body.extend(&chunk[..length]);
        if length == 0 {
            break;
        }
    }
    let [method, url, _] = head.first()?.split(' ').collect::<Vec<_>>()[..] else { return None };
    let (url, mut state) = (Url::parse(url).ok()?, state.lock().unwrap());
    let response = match url.host_str()? {
        "github.localhost" => state.serve_git(method, &url, &body),
        _ if get_header("authorization") != Some(&format!("token {GITHUB_TOKEN}")) => {
            MockResponse::from_error(401, "Bad credentials")
        }
        _ => state.serve_api(method, &url, &serde_json::from_slice(&body).unwrap_or_default()),
    };
    let MockResponse { status, headers, body } = response;
    write!(stream, "HTTP/1.1 {status} Mock\r\n{headers}Content-Length: {}\r\nConnection: close\r\n\r\n", body.len())
        .ok()?;
    stream.write_all(&body).ok()
}

impl GitHubState {
    fn run_git(&self, arguments: &[&str], input: &[u8]) -> Vec<u8> {
        let mut command = Command::new("git");
        command.current_dir(&self.repository).args(arguments).stdin(Stdio::piped()).stdout(Stdio::piped());
        command.envs([("GIT_PROTOCOL", "version=2"), ("GIT_CONFIG_GLOBAL", "/dev/null"), ("GIT_DIR", ".")]);
        let mut child = command.spawn().unwrap();
        child.stdin.take().unwrap().write_all(input).unwrap();
        child.wait_with_output().unwrap().stdout
    }

    fn read_git_text(&self, arguments: &[&str]) -> String {
        String::from_utf8(self.run_git(arguments, b"")).unwrap().trim_end().to_owned()
    }

    fn serve_git(&self, method: &str, url: &Url, input: &[u8]) -> MockResponse {
        let (kind, option) = match (method, url.path()) {
            ("GET", "/acme/shop.git/info/refs") => ("advertisement", "--advertise-refs"),
            ("POST", "/acme/shop.git/git-upload-pack") => ("result", "--no-strict"),
            _ => return MockResponse::from_error(404, "Not Found"),
        };
        let body = self.run_git(&["upload-pack", "--stateless-rpc", option, "."], input);
        MockResponse { status: 200, headers: format!("Content-Type: application/x-git-upload-pack-{kind}\r\n"), body }
    }

    fn serve_api(&mut self, method: &str, url: &Url, request: &Value) -> MockResponse {
        let is_query = request["query"].as_str().is_some_and(|query| query.trim_start().starts_with("query"));
        self.write_count += usize::from(method != "GET" && !is_query);
        let head_commit = self.read_git_text(&["rev-parse", "refs/pull/7/head"]);
        match (method, url.path().strip_prefix(PULL_PATH)) {
            ("POST", None) if url.path() == "/graphql" => self.answer_query(request, &head_commit),
            ("GET", Some("")) => MockResponse::from_json(200, json!({ "number": 7, "head": { "sha": head_commit } })),
            ("GET", Some("/files")) => self.list_files(url),
            ("POST", Some("/reviews")) => self.create_review(request),
            _ => MockResponse::from_error(404, "Not Found"),
        }
    }

    fn answer_query(&self, request: &Value, head_commit: &str) -> MockResponse {
        let variables = &request["variables"];
        if variables.get("pr_number").unwrap_or(&variables["number"]) != 7 {
            let error =
                json!({ "type": "NOT_FOUND", "message": "Could not resolve to a PullRequest with that number." });
            return MockResponse::from_json(
                200,
                json!({ "data": { "repository": { "pullRequest": null } }, "errors": [error] }),
            );
        }
        let start = variables["endCursor"].as_str().map_or(0, |cursor| cursor.parse().unwrap());
        let end = self.reviews.len().min(start + MAX_PAGE_SIZE);
        let page_info = json!({ "hasNextPage": end < self.reviews.len(), "endCursor": end.to_string() });
        let pull_request = match request["query"].as_str().unwrap().contains("reviews(first: 100") {
            true => json!({ "reviews": { "nodes": self.reviews[start..end], "pageInfo": page_info } }),
            false => json!({
                "number": 7, "url": format!("{REPOSITORY_URL}/pull/7"), "title": "Speed up the cart", "body": self.description,
                "baseRefOid": self.read_git_text(&["rev-parse", "main"]), "headRefOid": head_commit,
            }),
        };
        MockResponse::from_json(200, json!({ "data": { "repository": { "pullRequest": pull_request } } }))
    }

    /// Returns each changed path with its hunks.
    fn list_patches(&self) -> Vec<(String, String)> {
        let diff = self.read_git_text(&["diff", "--no-prefix", "main...refs/pull/7/head"]);
        let parse_file = |text: &str| {
            let (path, patch) = text.split_once("\n+++ ")?.1.split_once('\n')?;
            Some((path.trim_end().to_owned(), patch.to_owned()))
        };
        diff.split("\ndiff --git ").filter_map(parse_file).collect()
    }

    fn list_files(&self, url: &Url) -> MockResponse {
        let get_number = |name: &str| url.query_pairs().find(|(key, _)| key == name).map(|(_, it)| it.parse().unwrap());
        let (page, page_size): (usize, usize) =
            (get_number("page").unwrap_or(1), get_number("per_page").unwrap_or(30).min(MAX_PAGE_SIZE));
        let patches = self.list_patches();
        let files = patches.iter().skip((page - 1) * page_size).take(page_size);
        let mut response =
            MockResponse::from_json(200, files.map(|it| json!({ "filename": it.0, "patch": it.1 })).collect());
        if page * page_size < patches.len() {
            let next_url = url.join(&format!("?per_page={page_size}&page={}", page + 1)).unwrap();
            response.headers += &format!("Link: <{next_url}>; rel=\"next\"\r\n");
        }
        response
    }

    fn create_review(&mut self, request: &Value) -> MockResponse {
        let error = self.next_review_error.take().or_else(|| Some((422, self.find_violation(request)?)));
        if let Some((status, message)) = error {
            return MockResponse::from_error(status, message);
        }
        let mut review = request.clone();
        review["viewerDidAuthor"] = json!(true);
        self.reviews.push(review);
        let url = format!("{REPOSITORY_URL}/pull/7#pullrequestreview-{}", self.reviews.len());
        MockResponse::from_json(200, json!({ "html_url": url }))
    }

    fn find_violation(&self, request: &Value) -> Option<&'static str> {
        let comments = request["comments"].as_array().cloned().unwrap_or_default();
        let mut lengths = comments.iter().chain([request]).map(|it| it["body"].as_str().unwrap_or("").chars().count());
        if !lengths.all(|length| (1..=MAX_BODY_CHARACTERS).contains(&length)) {
            return Some("Body is blank or too long (maximum is 65536 characters)");
        }
        let commits = self.read_git_text(&["rev-list", "main..refs/pull/7/head"]);
        if !commits.lines().any(|commit| request["commit_id"] == commit) {
            return Some("The commitOID is not part of the pull request");
        }
        let (patches, header) = (self.list_patches(), Regex::new(r"(?m)^@@ \S+ \+([0-9]+),?([0-9]*)").unwrap());
        let is_in_one_hunk = |comment: &Value| {
            let (line, start_line) = (comment["line"].as_u64().unwrap(), comment["start_line"].as_u64());
            let patches = patches.iter().filter(|(path, _)| comment["path"] == *path);
            let mut hunks = patches.flat_map(|(_, patch)| header.captures_iter(patch)).map(|captures| {
                let start: u64 = captures[1].parse().unwrap();
                start..start + captures[2].parse().unwrap_or(1)
            });
            comment["side"] == "RIGHT"
                && start_line.is_none_or(|start_line| start_line < line && comment["start_side"] == "RIGHT")
                && hunks.any(|hunk| hunk.contains(&line) && hunk.contains(&start_line.unwrap_or(line)))
        };
        (!comments.iter().all(is_in_one_hunk)).then_some("Line could not be resolved")
    }
}
