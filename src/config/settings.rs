//! The user's settings, global or for one repository. No setting is read from the repository itself.

use std::collections::BTreeMap;
use std::num::NonZeroU64;
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::time::Duration;

use serde::Deserialize;
use toml_edit::{Document, DocumentMut, Item, Table};

use super::directories::{Directories, read_env_var};
use super::duration::DurationSetting;
use super::host_pattern::HostPattern;
use super::prices::ModelPrices;
use super::variable_grant::VariableGrant;
use crate::error::{Context, Error, Result};
use crate::fs::{create_private_directory, read_file_if_exists, resolve_symlinks, write_atomically};
use crate::git::worktrees::find_main_checkout;
use crate::text::{self, DecodedText};

#[derive(Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Config {
    pub model: Option<String>,
    pub thinking: Option<String>,
    pub fallback_model: Option<String>,
    pub budget: Option<DurationSetting>,
    pub max_tokens: Option<NonZeroU64>,
    /// By model alias.
    pub prices: BTreeMap<String, ModelPrices>,
    pub web: bool,
    pub allow_read: Vec<PathBuf>,
    pub verify: Option<String>,
    pub network: bool,
    pub allow_host: Vec<HostPattern>,
    pub allow_port: Vec<u16>,
    pub allow_write: Vec<PathBuf>,
    pub env: Vec<VariableGrant>,
    pub no_sandbox: bool,
    pub review_gate: bool,
    pub review_gate_model: Option<String>,
    review_gate_deadline: Option<DurationSetting>,
    stall: Option<DurationSetting>,
    standby: Option<DurationSetting>,
    keep: Option<DurationSetting>,
    /// Deserialized only so that an invalid setting in any repository's section is reported.
    repositories: BTreeMap<String, Config>,
}

const STANDBY_VARIABLE: &str = "KIMI_COMPANION_STANDBY";
const REPOSITORIES_KEY: &str = "repositories";

impl Config {
    /// Loads the top-level settings, overridden by the section of the repository and then by that of a linked worktree.
    pub fn load(directories: &Directories, workspace: &Path) -> Result<Self> {
        let config_path = directories.get_config_path();
        let (mut config, mut document) = parse_config(&config_path, &read_config_text(&config_path)?)?;
        for root in find_main_checkout(workspace).as_deref().into_iter().chain([workspace]) {
            let overrides = find_section_key(&document, directories, root)
                .and_then(|key| document[REPOSITORIES_KEY].get(key).cloned());
            if let Some(overrides) = overrides.as_ref().and_then(Item::as_table_like) {
                document.extend(overrides.iter().map(|(key, value)| (key, value.clone())));
                config = toml_edit::de::from_document(document.clone())
                    .with_context(format_args!("read {}", config_path.display()))?;
            }
        }
        for path in config.allow_read.iter_mut().chain(&mut config.allow_write) {
            *path = workspace.join(expand_home(path, &directories.home));
        }
        Ok(config)
    }

    /// Returns how long a job may have no activity, or `None` for no limit (`stall = 0`).
    pub fn get_stall_timeout(&self) -> Option<Duration> {
        Some(self.stall.map_or(Duration::from_mins(15), |setting| setting.0)).filter(|timeout| !timeout.is_zero())
    }

    /// Returns how long a supervisor stays idle with a waiting Kimi.
    pub fn get_standby_timeout(&self) -> Result<Duration> {
        let parse_value = |value: String| {
            value
                .parse::<DurationSetting>()
                .map_err(|error| Error::usage(format!("{STANDBY_VARIABLE} is not valid: {error}")))
        };
        let setting = read_env_var(STANDBY_VARIABLE).map(parse_value).transpose()?.or(self.standby);
        Ok(setting.map_or(Duration::from_mins(5), |setting| setting.0))
    }

    /// Returns how long finished jobs are retained.
    pub fn get_retention_period(&self) -> Duration {
        self.keep.map_or(Duration::from_hours(30 * 24), |setting| setting.0)
    }

    pub fn get_review_gate_timeout(&self) -> Duration {
        self.review_gate_deadline.map_or(Duration::from_secs(8), |setting| setting.0)
    }

    pub fn save_review_gate(directories: &Directories, workspace: &Path, enabled: bool) -> Result<()> {
        let config_path = directories.get_config_path();
        let old_text = read_config_text(&config_path)?;
        let (_, mut document) = parse_config(&config_path, &old_text)?;
        let repository_root = find_main_checkout(workspace).unwrap_or_else(|| workspace.to_owned());
        let key =
            [workspace, &repository_root].into_iter().find_map(|root| find_section_key(&document, directories, root));
        let key = key.unwrap_or_else(|| repository_root.display().to_string());
        let mut implicit_table = Table::new();
        implicit_table.set_implicit(true);
        let repositories = document.entry(REPOSITORIES_KEY).or_insert(Item::Table(implicit_table));
        repositories[key].or_insert(toml_edit::table())["review_gate"] = toml_edit::value(enabled);
        create_private_directory(config_path.parent().expect("the config file has a parent directory"))?;
        let line_ending = text::detect_line_ending(&old_text);
        let new_text: String = document.to_string().lines().flat_map(|line| [line, line_ending]).collect();
        write_atomically(&config_path, new_text.as_bytes())
    }
}

fn read_config_text(config_path: &Path) -> Result<String> {
    let bytes = read_file_if_exists(config_path)?.unwrap_or_default();
    let DecodedText { text, is_malformed } = text::decode_text_checked(&bytes);
    if is_malformed {
        let line = text::get_line_number(&text, text.find(char::REPLACEMENT_CHARACTER).unwrap_or(0));
        let error = Error::usage(format!("{}:{line} is not UTF-8.", config_path.display()));
        return Err(error.with_hint("Save the file as UTF-8."));
    }
    Ok(text.into_owned())
}

/// Validates every setting. An error includes the line number but not the line, since a command may contain a key.
fn parse_config(config_path: &Path, text: &str) -> Result<(Config, DocumentMut)> {
    let create_error = |span: Option<Range<usize>>, reason: &str| {
        let line = text::get_line_number(text, span.map_or(0, |span| span.start));
        Error::usage(format!("{}:{line} is not valid: {}", config_path.display(), reason.trim_end()))
    };
    let document = Document::parse(text.to_owned()).map_err(|error| create_error(error.span(), error.message()))?;
    let config: Config =
        toml_edit::de::from_document(document.clone()).map_err(|error| create_error(error.span(), error.message()))?;
    let find_global_key =
        |repository: &Config| repository.keep.map(|_| "keep").or((!repository.prices.is_empty()).then_some("prices"));
    if let Some(key) = config.repositories.values().find_map(find_global_key) {
        let message =
            format!("{}: `{key}` applies to the whole store, so it must be at the top level.", config_path.display());
        return Err(Error::usage(message));
    }
    Ok((config, document.into_mut()))
}

fn find_section_key(document: &DocumentMut, directories: &Directories, workspace: &Path) -> Option<String> {
    let mut keys = document.get(REPOSITORIES_KEY)?.as_table_like()?.iter().map(|(key, _)| key);
    keys.find(|key| resolve_symlinks(&expand_home(Path::new(key), &directories.home)) == workspace).map(str::to_owned)
}

pub fn expand_home(path: &Path, home: &Path) -> PathBuf {
    path.strip_prefix("~").map_or_else(|_| path.to_owned(), |relative| home.join(relative))
}
