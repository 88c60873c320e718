//! Recognizes the files that contain credentials by their names.

use std::path::Path;
use std::sync::LazyLock;

use aho_corasick::AhoCorasick;

const SAMPLE_SUFFIXES: &str = ".example .sample .template .dist .pub";

/// Space-separated lowercase names, prefixes and suffixes.
struct NamePatterns {
    names: &'static str,
    prefixes: &'static str,
    suffixes: &'static str,
}

const SECRET_FILES: NamePatterns = NamePatterns {
    names: ".envrc .netrc .pgpass .pypirc .git-credentials .htpasswd credentials",
    prefixes: ".env. id_rsa id_dsa id_ecdsa id_ed25519",
    suffixes: ".key .p12 .pfx .p8 .jks .keystore .ppk .env",
};
const SETTINGS_FILES: NamePatterns = NamePatterns {
    names: ".npmrc .yarnrc .yarnrc.yml pip.conf pip.ini .my.cnf .s3cfg .boto .dockercfg .terraformrc .flaskenv .secrets \
        .vault-token .sentryclirc .mcp.json auth.json auth.toml kubeconfig gradle.properties local.properties \
        key.properties keystore.properties settings.xml nuget.config local.settings.json wp-config.php",
    prefixes: ".dev.vars .env- .env_",
    suffixes: ".pem .tfvars .tfvars.json .tfstate .tfstate.backup .kubeconfig .ovpn .secret",
};
/// These are credential files only if their name also contains one of [`DATA_WORDS`].
const DATA_FILES: NamePatterns =
    NamePatterns { names: "", prefixes: "", suffixes: ".json .yml .yaml .toml .ini .properties .txt .conf" };
const DATA_WORDS: [&str; 6] =
    ["secret", "credential", "service-account", "service_account", "serviceaccount", "adminsdk"];

impl NamePatterns {
    /// The automaton matches a name between slashes. It is used for each file of a workspace.
    fn compile(&self) -> AhoCorasick {
        let format_all = |patterns: &'static str, start: &'static str, end: &'static str| {
            patterns.split_whitespace().map(move |pattern| format!("{start}{pattern}{end}"))
        };
        let patterns = format_all(self.names, "/", "/").chain(format_all(self.prefixes, "/", "")).chain(format_all(
            self.suffixes,
            "",
            "/",
        ));
        AhoCorasick::new(patterns).expect("the automaton is small")
    }
}

fn format_name(path: &Path) -> String {
    let mut name = ["/", &path.file_name().unwrap_or_default().to_string_lossy(), "/"].concat();
    name.make_ascii_lowercase();
    name
}

fn is_sample(name: &str) -> bool {
    SAMPLE_SUFFIXES.split(' ').any(|suffix| name.trim_end_matches('/').ends_with(suffix))
}

fn is_secret_name(name: &str, path: &Path) -> bool {
    static MATCHER: LazyLock<AhoCorasick> = LazyLock::new(|| SECRET_FILES.compile());
    // Git's config contains the access tokens of remotes and, in CI, the checkout token.
    let is_git_config = name == "/config/" && path.iter().any(|part| part.eq_ignore_ascii_case(".git"));
    is_git_config || (MATCHER.is_match(name) && !is_sample(name))
}

/// Returns whether `path` names a file that consists of secrets, so that file tools and reviews never show it.
pub fn is_secret_file(path: &Path) -> bool {
    is_secret_name(&format_name(path), path)
}

/// Returns whether `path` names a secret file, or a file that usually mixes secrets with other settings.
pub(super) fn is_credential_file(path: &Path) -> bool {
    static MATCHERS: LazyLock<[AhoCorasick; 2]> = LazyLock::new(|| [SETTINGS_FILES.compile(), DATA_FILES.compile()]);
    let (name, [settings_matcher, data_matcher]) = (format_name(path), &*MATCHERS);
    is_secret_name(&name, path)
        || (settings_matcher.is_match(&name) && !is_sample(&name))
        || (data_matcher.is_match(&name) && DATA_WORDS.iter().any(|word| name.contains(word)))
}
