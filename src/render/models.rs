//! `models`.

use std::path::Path;

use super::screen::Screen;
use super::table::render_table;
use crate::kimi::config::ModelConfig;
use crate::text::{sanitize_text, truncate_to_line};

pub fn render_models(models: &[ModelConfig], config_path: &Path, screen: &Screen) -> String {
    let create_row = |model: &ModelConfig| {
        vec![
            truncate_to_line(&model.alias, 100),
            truncate_to_line(model.provider.as_deref().unwrap_or("-"), 100),
            model.context_size.map_or("-".into(), |size| size.to_string()),
            if model.default { "default" } else { "" }.into(),
        ]
    };
    let table = match models {
        [] => "Kimi has no models yet.\n".into(),
        _ => render_table(screen, &["ALIAS", "PROVIDER", "CONTEXT", ""], models.iter().map(create_row).collect()),
    };
    format!(
        "{table}\n`-m ALIAS` chooses one for a job, and leaves the default as it is.\n\
         To add a provider, run `kimi login` (a Kimi account) or `kimi provider --help` (any other), or add\n\
         [providers.NAME] and [models.ALIAS] tables to {}.\n",
        sanitize_text(&config_path.to_string_lossy())
    )
}
