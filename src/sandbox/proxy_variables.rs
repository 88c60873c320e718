//! Points a command's tools to the supervisor's proxy. The sandbox, not these variables, keeps them from going around it.

use std::ffi::OsString;
use std::process::Command;

/// npm, Yarn and Cargo prefer their own settings to the standard variables.
const URL_VARIABLES: &str = "HTTP_PROXY HTTPS_PROXY http_proxy https_proxy npm_config_proxy npm_config_https_proxy \
    YARN_HTTP_PROXY YARN_HTTPS_PROXY CARGO_HTTP_PROXY";
/// A test's own server is reachable only from inside the sandbox.
const DIRECT_HOSTS: &str = "localhost,127.0.0.1,::1,0.0.0.0";
const JAVA_VARIABLE: &str = "JAVA_TOOL_OPTIONS";

pub(super) fn apply_proxy_variables(command: &mut Command, port: u16) {
    command.envs(URL_VARIABLES.split(' ').map(|name| (name, format!("http://127.0.0.1:{port}"))));
    command.envs([("NO_PROXY", DIRECT_HOSTS), ("no_proxy", DIRECT_HOSTS), ("NODE_USE_ENV_PROXY", "1")]);
    let mut java_options = match command.get_envs().find(|(name, _)| *name == JAVA_VARIABLE) {
        Some((_, options)) => options.map(OsString::from).unwrap_or_default(),
        None => std::env::var_os(JAVA_VARIABLE).unwrap_or_default(),
    };
    for scheme in ["http", "https"] {
        java_options.push(format!(" -D{scheme}.proxyHost=127.0.0.1 -D{scheme}.proxyPort={port}"));
    }
    // Maven ignores the properties above without it.
    java_options.push(" -Daether.connector.http.useSystemProperties=true");
    command.env(JAVA_VARIABLE, java_options);
}
