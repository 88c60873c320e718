//! Which of the user's environment variables a job's commands get, and which are withheld.

use std::ffi::OsString;

use crate::job::{Grants, LaunchSpec};
use crate::kimi::command::is_shared_with_host;
use crate::secrets::{is_secret_variable, list_passed_secrets};

#[derive(Clone, Copy, PartialEq)]
enum RemovalReason {
    Secret,
    /// It leads to an agent or a helper program. Most desktop sessions have several, and few commands need one.
    CredentialSource,
    /// Without network access, a proxy setting would only break requests to a test's own server.
    Proxy,
}

/// Does not implement `Debug`, because it contains secrets.
#[derive(Default)]
pub struct CommandVariables {
    removed: Vec<(String, RemovalReason)>,
    /// What commands get in addition to Kimi's environment.
    pub passed: Vec<(String, OsString)>,
}

impl CommandVariables {
    pub fn for_job(launch: &LaunchSpec) -> Self {
        if !launch.has_shell() {
            return Self::default();
        }
        let environment = std::env::vars_os().filter_map(|(name, value)| Some((name.into_string().ok()?, value)));
        Self::partition_environment(environment, &launch.grants, &launch.key_variables)
    }

    fn partition_environment(
        environment: impl Iterator<Item = (String, OsString)>,
        grants: &Grants,
        key_variables: &[String],
    ) -> Self {
        let mut variables = Self::default();
        for (name, value) in environment.filter(|(name, _)| grants.env.iter().all(|granted| granted.name != *name)) {
            match find_removal_reason(&name, &value.to_string_lossy(), grants.network, key_variables) {
                Some(reason) if !grants.no_sandbox => variables.removed.push((name, reason)),
                reason if reason.is_some() || is_shared_with_host(&name) => variables.passed.push((name, value)),
                _ => {}
            }
        }
        variables.removed.sort_by(|left, right| left.0.cmp(&right.0));
        let granted = grants.env.iter().filter_map(|granted| Some((granted.name.clone(), granted.resolve_value()?)));
        variables.passed.extend(granted);
        variables
    }

    pub fn list_removed_names(&self) -> Vec<String> {
        self.removed.iter().map(|(name, _)| name.clone()).collect()
    }

    pub fn list_passed_secrets(&self) -> Vec<String> {
        self.passed.iter().flat_map(|(name, value)| list_passed_secrets(name, &value.to_string_lossy())).collect()
    }

    pub fn list_withheld_secrets(&self) -> Vec<String> {
        let secrets = self.removed.iter().filter(|(_, reason)| *reason == RemovalReason::Secret);
        secrets.map(|(name, _)| name.clone()).collect()
    }

    /// Lists the withheld variables whose name is a word of `output`.
    pub fn list_mentioned_names(&self, output: &str) -> Vec<String> {
        let is_mentioned = |name: &str| {
            output
                .split(|character: char| !character.is_ascii_alphanumeric() && character != '_')
                .any(|word| word == name)
        };
        let mentioned =
            self.removed.iter().filter(|(name, reason)| *reason != RemovalReason::Proxy && is_mentioned(name));
        mentioned.map(|(name, _)| name.clone()).collect()
    }
}

fn find_removal_reason(name: &str, value: &str, has_network: bool, key_variables: &[String]) -> Option<RemovalReason> {
    const PROXY_NAMES: [&str; 5] = ["http_proxy", "https_proxy", "ftp_proxy", "all_proxy", "no_proxy"];
    let lowercase_name = name.to_lowercase();
    // `TRUST_PROXY=true` is an application's setting, and `npm_config_proxy=http://…` is not.
    if PROXY_NAMES.contains(&lowercase_name.as_str()) || lowercase_name.ends_with("_proxy") && value.contains(':') {
        (!has_network).then_some(RemovalReason::Proxy)
    } else if is_credential_source(name) {
        Some(RemovalReason::CredentialSource)
    } else {
        let is_secret =
            key_variables.iter().any(|key| key == name) || is_secret_variable(name, &remove_local_password(value));
        is_secret.then_some(RemovalReason::Secret)
    }
}

fn is_credential_source(name: &str) -> bool {
    const NAMES: [&str; 5] =
        ["SSH_AUTH_SOCK", "GPG_AGENT_INFO", "DBUS_SESSION_BUS_ADDRESS", "XAUTHORITY", "PGPASSFILE"];
    // All of git's are removed, because git fails if `GIT_CONFIG_COUNT` refers to a missing `GIT_CONFIG_KEY_n`.
    name.starts_with("GIT_CONFIG_") || name.ends_with("ASKPASS") || NAMES.contains(&name)
}

/// A loopback URL may contain a password: the service is reachable only with `--allow-port`, and then needs it.
fn remove_local_password(value: &str) -> String {
    match url::Url::parse(value) {
        Ok(url) if matches!(url.host_str(), Some("localhost" | "127.0.0.1" | "[::1]")) => "localhost".into(),
        _ => value.into(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn partition_sample(grants: &Grants) -> (CommandVariables, Vec<String>) {
        let environment = [
            ("DB_PASSWORD", "hunter2"),
            ("DATABASE_URL", "postgres://app:hunter2@localhost/x"),
            ("OPENAI_API_KEY", "key"),
            ("OPENAI_BASE_URL", "http://localhost:1"),
            ("PROVIDER", "key"),
            ("SSH_AUTH_SOCK", "/run/agent"),
            ("TRUST_PROXY", "true"),
            ("https_proxy", "proxy"),
        ];
        let environment = environment.into_iter().map(|(name, value)| (name.into(), value.into()));
        let variables = CommandVariables::partition_environment(environment, grants, &["PROVIDER".into()]);
        let passed_names = variables.passed.iter().map(|(name, _)| name.clone()).collect();
        (variables, passed_names)
    }

    #[test]
    fn only_secrets_and_mentioned_credential_sources_are_reported() {
        let (variables, passed_names) = partition_sample(&Grants::default());
        assert_eq!(passed_names, ["OPENAI_BASE_URL"]);
        assert_eq!(
            variables.list_removed_names(),
            ["DB_PASSWORD", "OPENAI_API_KEY", "PROVIDER", "SSH_AUTH_SOCK", "https_proxy"]
        );
        assert_eq!(variables.list_withheld_secrets(), ["DB_PASSWORD", "OPENAI_API_KEY", "PROVIDER"]);
        assert_eq!(variables.list_mentioned_names("$SSH_AUTH_SOCK, https_proxy, MY_PROVIDER"), ["SSH_AUTH_SOCK"]);
    }

    #[test]
    fn nothing_is_removed_without_a_sandbox() {
        let (variables, passed_names) = partition_sample(&Grants { no_sandbox: true, ..Grants::default() });
        assert!(variables.list_removed_names().is_empty() && passed_names.contains(&"OPENAI_API_KEY".into()));
    }
}
