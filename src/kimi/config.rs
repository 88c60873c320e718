//! What jobs need to know from Kimi's `config.toml`.

use std::path::{Path, PathBuf};

use serde::Serialize;
use toml_edit::{Document, Item};

use super::child_model::ChildModelPool;
use super::environment_model::{self, EnvironmentModel};
use super::thinking::ThinkingSupport;
use crate::error::{Error, ErrorCode, Result};
use crate::fs::read_file_if_exists;
use crate::text;

#[derive(Debug, Serialize)]
pub struct ModelConfig {
    pub alias: String,
    pub provider: Option<String>,
    pub context_size: Option<u64>,
    pub default: bool,
    #[serde(skip)]
    pub thinking: ThinkingSupport,
    #[serde(skip)]
    pub accepts_images: bool,
}

/// Where a provider's key or login is kept.
pub enum CredentialSource {
    InConfig,
    Variable(String),
    /// A key is needed, and the config names no source for it.
    Missing,
    /// Relative to Kimi's home.
    File(PathBuf),
    /// A keyring, or a cloud's own login.
    External,
}

pub struct KimiConfig {
    file: PathBuf,
    document: Document<String>,
    environment_model: Option<EnvironmentModel>,
}

/// Kimi accepts a key in snake case, camel case or a mix of the two.
fn find_settings<'a>(table: &'a Item, snake_case: &str) -> impl Iterator<Item = &'a Item> {
    let normalize = |key: &str| key.replace('_', "").to_lowercase();
    list_entries(table).filter(move |(key, _)| normalize(key) == normalize(snake_case)).map(|(_, value)| value)
}

fn list_entries(table: &Item) -> impl Iterator<Item = (&str, &Item)> {
    table.as_table_like().into_iter().flat_map(|table| table.iter())
}

fn get_string<'a>(table: &'a Item, key: &str) -> Option<&'a str> {
    find_settings(table, key).last()?.as_str()
}

/// Parses Kimi's config. An error gives the line's number but not its text, which may contain a key.
pub fn parse_document(file: &Path, text: String) -> Result<Document<String>> {
    Document::parse(text.clone()).map_err(|error| {
        let line = text::get_line_number(&text, error.span().map_or(0, |span| span.start));
        Error::not_ready(format!("{}:{line} is not valid TOML: {}", file.display(), error.message().trim_end()))
            .with_hint("Fix that line; `kimi doctor` checks the whole file.")
    })
}

impl KimiConfig {
    pub fn load(file: &Path) -> Result<Self> {
        let bytes = read_file_if_exists(file)?.unwrap_or_default();
        if bytes.contains(&0) {
            let message = format!("{} is in UTF-16 or UTF-32, and Kimi reads only UTF-8.", file.display());
            return Err(Error::not_ready(message).with_hint("Save the file as UTF-8."));
        }
        let document = parse_document(file, text::decode_text(&bytes).into_owned())?;
        Ok(Self { file: file.to_owned(), document, environment_model: EnvironmentModel::load() })
    }

    pub fn get_document(&self) -> &Document<String> {
        &self.document
    }

    fn list_section(&self, name: &str) -> impl Iterator<Item = (&str, &Item)> {
        find_settings(self.document.as_item(), name).flat_map(list_entries)
    }

    fn find_table(&self, section: &str, name: Option<&str>) -> Option<&Item> {
        Some(self.list_section(section).find(|(key, _)| Some(*key) == name)?.1)
    }

    pub fn get_path(&self) -> &Path {
        &self.file
    }

    /// A top-level list of strings.
    pub fn get_string_list(&self, key: &str) -> impl Iterator<Item = &str> {
        find_settings(self.document.as_item(), key)
            .filter_map(Item::as_array)
            .flatten()
            .filter_map(|value| value.as_str())
    }

    pub fn starts_in_plan_mode(&self) -> bool {
        find_settings(self.document.as_item(), "default_plan_mode").any(|value| value.as_bool() == Some(true))
    }

    pub fn has_default_environment(&self) -> bool {
        find_settings(self.document.as_item(), "environments").any(|section| get_string(section, "default").is_some())
    }

    pub fn trusts_every_project(&self) -> bool {
        let sections = find_settings(self.document.as_item(), "workspace");
        sections.flat_map(|section| find_settings(section, "require_trust")).any(|value| value.as_bool() == Some(false))
    }

    /// The value of `KIMI_MODEL_NAME`, with a prefix if the config has an alias of that name.
    fn get_environment_alias(&self) -> Option<String> {
        let name = &self.environment_model.as_ref()?.name;
        Some(self.find_table("models", Some(name)).map_or(name.clone(), |_| format!("env:{name}")))
    }

    pub fn is_environment_model(&self, alias: &str) -> bool {
        self.get_environment_alias().as_deref() == Some(alias)
    }

    /// The alias by which Kimi knows a model of [`Self::list_models`].
    pub fn to_kimi_alias<'a>(&self, alias: &'a str) -> &'a str {
        if self.is_environment_model(alias) { environment_model::KIMI_ALIAS } else { alias }
    }

    /// The inverse of [`Self::to_kimi_alias`].
    pub fn to_public_alias(&self, kimi_alias: &str) -> String {
        let environment_alias = self.get_environment_alias().filter(|_| kimi_alias == environment_model::KIMI_ALIAS);
        environment_alias.unwrap_or(kimi_alias.to_owned())
    }

    /// The same text for all models that share a provider's limits.
    pub fn get_account_id(&self, alias: Option<&str>) -> String {
        match self.resolve_model(alias) {
            Ok(model) if self.is_environment_model(&model.alias) => environment_model::get_account_id(),
            Ok(model) => model.provider.unwrap_or(model.alias),
            Err(_) => String::new(),
        }
    }

    /// The models that swarm children may use. `None` if they inherit the lead's.
    pub fn find_child_model_pool(&self) -> Option<ChildModelPool> {
        let section = find_settings(self.document.as_item(), "secondary_model").last().unwrap_or(&Item::None);
        let providers: Vec<_> = find_settings(section, "providers").filter_map(Item::as_array).flatten().collect();
        let is_pooled = |model: &ModelConfig| providers.iter().any(|name| name.as_str() == model.provider.as_deref());
        let listed_aliases = find_settings(section, "models").flat_map(list_entries).map(|(alias, _)| alias.to_owned());
        let aliases: Vec<_> =
            listed_aliases.chain(self.list_models().into_iter().filter(is_pooled).map(|model| model.alias)).collect();
        if aliases.is_empty() {
            let has_login = self.list_section("providers").any(|(_, table)| table.get("oauth").is_some());
            return has_login.then_some(ChildModelPool::Remote);
        }
        let follows_main = find_settings(section, "follow_main").any(|value| value.as_bool() == Some(true));
        Some(ChildModelPool::Configured { aliases, follows_main })
    }

    fn get_default_alias(&self) -> Option<String> {
        self.get_environment_alias().or(get_string(self.document.as_item(), "default_model").map(str::to_owned))
    }

    pub fn list_models(&self) -> Vec<ModelConfig> {
        let default = self.get_default_alias();
        let default_provider = get_string(self.document.as_item(), "default_provider");
        let parse_model = |(alias, table): (&str, &Item)| ModelConfig {
            alias: alias.to_owned(),
            provider: get_string(table, "provider_id")
                .or(get_string(table, "provider"))
                .or(default_provider)
                .map(str::to_owned),
            context_size: find_settings(table, "max_context_size").find_map(|size| size.as_integer()?.try_into().ok()),
            default: Some(alias) == default.as_deref(),
            thinking: ThinkingSupport {
                is_always_on: get_model_list(table, "capabilities").contains(&"always_thinking".into()),
                efforts: get_model_list(table, "support_efforts"),
            },
            accepts_images: get_model_list(table, "capabilities").contains(&"image_in".into()),
        };
        let environment_model =
            self.environment_model.as_ref().zip(self.get_environment_alias()).map(|(model, alias)| ModelConfig {
                alias,
                provider: Some("KIMI_MODEL_*".into()),
                context_size: model.context_size,
                default: true,
                thinking: ThinkingSupport { is_always_on: model.is_always_thinking, efforts: Vec::new() },
                accepts_images: model.accepts_images,
            });
        environment_model.into_iter().chain(self.list_section("models").map(parse_model)).collect()
    }

    /// The model that `alias` names, or the default.
    pub fn resolve_model(&self, alias: Option<&str>) -> Result<ModelConfig> {
        let (mut models, default_alias) = (self.list_models(), self.get_default_alias());
        let Some(alias) = alias.or(default_alias.as_deref()) else {
            return Err(if models.is_empty() {
                Error::new(ErrorCode::Auth, "Kimi is not logged in and has no model configured.")
                    .with_hint("Run `kimi login`.")
            } else {
                Error::new(ErrorCode::Model, "Kimi has no default model.")
                    .with_hint("Choose one with -m; `kimi-companion models` lists them.")
            });
        };
        models.sort_by_key(|model| strsim::levenshtein(&model.alias, alias));
        if models.first().is_some_and(|model| model.alias == alias) {
            return Ok(models.swap_remove(0));
        }
        let nearest: Vec<_> = models.iter().take(3).map(|model| model.alias.as_str()).collect();
        let hint = match nearest.as_slice() {
            [] => "Kimi has no models yet. Run `kimi login`.".to_owned(),
            _ => format!("Nearest: {}. `kimi-companion models` lists them all.", nearest.join(", ")),
        };
        Err(Error::new(ErrorCode::Model, format!("Kimi has no model `{alias}`.")).with_hint(hint))
    }

    pub fn find_credential_source(&self, model: &ModelConfig) -> CredentialSource {
        if self.is_environment_model(&model.alias) {
            return CredentialSource::Variable(environment_model::KEY_VARIABLE.into());
        }
        let provider = self.find_table("providers", model.provider.as_deref());
        let registry =
            self.find_table("provider_registries", provider.and_then(|provider| get_string(provider, "registry")));
        let tables = [self.find_table("models", Some(&model.alias)), registry, provider];
        tables.into_iter().flatten().find_map(find_table_credential).unwrap_or(CredentialSource::External)
    }

    fn list_tables_with_keys(&self) -> impl Iterator<Item = &Item> {
        let sections = ["providers", "provider_registries", "models", "services"];
        sections.into_iter().flat_map(|name| self.list_section(name)).map(|(_, table)| table)
    }

    /// The keys, header and environment values, and URL credentials.
    pub(super) fn list_secret_values(&self) -> Vec<String> {
        let mut values = Vec::new();
        for table in self.list_tables_with_keys() {
            let map_entries =
                ["custom_headers", "env"].into_iter().flat_map(|key| find_settings(table, key)).flat_map(list_entries);
            let literal_values =
                find_settings(table, "api_key").chain(map_entries.map(|(_, value)| value)).filter_map(Item::as_str);
            // A provider quotes a token without its scheme.
            values.extend(literal_values.map(|value| value.trim().trim_start_matches("Bearer ").to_owned()));
            if let Some(url) = get_string(table, "base_url").and_then(|url| url::Url::parse(url).ok()) {
                values.extend([url.username(), url.password().unwrap_or_default()].map(str::to_owned));
                values.extend(url.query_pairs().map(|(_, value)| value.into_owned()));
            }
        }
        values
    }

    /// The environment variables that the config names for keys. Kimi reads no others, not even `OPENAI_API_KEY`.
    pub fn list_key_variables(&self) -> Vec<String> {
        self.list_tables_with_keys().filter_map(|table| get_string(table, "api_key_env")).map(str::to_owned).collect()
    }
}

fn get_model_list(model: &Item, key: &str) -> Vec<String> {
    let mut tables = find_settings(model, "overrides").chain([model]);
    let array = tables.find_map(|table| find_settings(table, key).last()?.as_array());
    array.into_iter().flatten().filter_map(|value| value.as_str()).map(str::to_lowercase).collect()
}

fn find_table_credential(table: &Item) -> Option<CredentialSource> {
    let is_non_empty = |value: &Item| value.as_str().is_some_and(|text| !text.is_empty());
    let mut variables = find_settings(table, "env").flat_map(list_entries);
    if find_settings(table, "api_key").any(is_non_empty)
        || variables.any(|(name, key)| name.ends_with("_KEY") && is_non_empty(key))
    {
        return Some(CredentialSource::InConfig);
    }
    if let Some(login) = find_settings(table, "oauth").last() {
        let name = get_string(login, "key").filter(|_| get_string(login, "storage") == Some("file"))?;
        return Some(CredentialSource::File(format!("credentials/{}.json", name.trim_start_matches("oauth/")).into()));
    }
    let needs_key = matches!(get_string(table, "type"), Some("kimi" | "openai" | "openai_responses" | "anthropic"));
    get_string(table, "api_key_env")
        .map(|name| CredentialSource::Variable(name.to_owned()))
        .or(needs_key.then_some(CredentialSource::Missing))
}
