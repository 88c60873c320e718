use super::output::Output;
use crate::error::{ExitCode, Result};
use crate::kimi::config::KimiConfig;
use crate::plan::InvocationContext;
use crate::render::{self, Screen};
use crate::text::print_diagnostic;

pub fn run_models(context: &InvocationContext, output: Output) -> Result<ExitCode> {
    let config_path = context.directories.get_kimi_config_path();
    let models = KimiConfig::load(&config_path)?.list_models();
    for model in models.iter().filter(|model| model.context_size.is_none()) {
        print_diagnostic(&format!(
            "warning: The model {} has no max_context_size that is a whole number.",
            model.alias
        ));
    }
    output.print_value(&models, || {
        render::models::render_models(&models, &config_path, &Screen::for_stdout(&context.cwd))
    })
}
