use std::path::PathBuf;

use super::output::Output;
use crate::error::{Error, ExitCode, Result};
use crate::fs::resolve_symlinks;
use crate::inventory::Inventory;
use crate::plan::InvocationContext;
use crate::render::{self, Screen};
use crate::text;

#[derive(clap::Args)]
pub struct InventoryArgs {
    /// Read this Kimi home instead of the default one
    #[arg(long, value_name = "DIR")]
    kimi_home: Option<PathBuf>,
    /// Add this workspace's Kimi sessions: titles, times, tool counts and tokens
    #[arg(long)]
    sessions: bool,
}

pub fn run_inventory(args: &InventoryArgs, mut context: InvocationContext, output: Output) -> Result<ExitCode> {
    if let Some(kimi_home) = &args.kimi_home {
        context.directories.kimi_home = resolve_symlinks(&context.cwd.join(kimi_home));
        if !context.directories.kimi_home.is_dir() {
            return Err(Error::usage(format!("{} is not a directory.", kimi_home.display())));
        }
    }
    let inventory = Inventory::collect(&context, args.sessions);
    inventory.warnings.iter().for_each(|warning| text::print_diagnostic(&format!("warning: {warning}")));
    output
        .print_value(&inventory, || render::inventory::render_inventory(&inventory, &Screen::for_stdout(&context.cwd)))
}
