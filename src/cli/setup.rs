use serde_json::json;
use strum::VariantArray;

use super::models::run_models;
use super::output::Output;
use super::setup_host::{describe_host, install_host_plugin, list_hosts, uninstall_host_plugin};
use super::value_parser::create_enum_parser;
use crate::client::SupervisorPool;
use crate::config::{AgentHost, Config};
use crate::error::{ExitCode, Result};
use crate::hooks::review_gate;
use crate::job::JobKind;
use crate::kimi::config::KimiConfig;
use crate::kimi::hook_entries;
use crate::kimi::program::KimiProgram;
use crate::plan::InvocationContext;
use crate::text::{print_diagnostic, sanitize_text};
use crate::{certify, inventory, render};

#[derive(clap::Args)]
#[command(
    after_help = "Examples:\n  kimi-companion setup\n  kimi-companion setup --host claude\n  kimi-companion setup --host dsh --profile headless --uninstall"
)]
pub struct SetupArgs {
    #[command(flatten)]
    action: SetupActionArgs,
    /// Install or update this host's plugin; with --uninstall, remove it
    #[arg(long, value_name = "HOST", value_parser = create_enum_parser::<AgentHost>())]
    #[arg(conflicts_with_all = ["check", "print", "models", "enable_review_gate", "disable_review_gate"])]
    host: Option<AgentHost>,
    /// With --host dsh: only this profile [default: all that exist, or else web]
    #[arg(long, value_name = "NAME", requires = "host")]
    profile: Option<String>,
}

#[derive(clap::Args)]
#[group(multiple = false)]
struct SetupActionArgs {
    /// Check that the entries are installed, and change nothing
    #[arg(long)]
    check: bool,
    /// Remove the entries
    #[arg(long)]
    uninstall: bool,
    /// Print the entries, to add by hand to a config that is read-only
    #[arg(long)]
    print: bool,
    /// List the model aliases, as `models` does
    #[arg(long)]
    models: bool,
    /// Review each change when the host's agent stops, in this repository
    #[arg(long)]
    enable_review_gate: bool,
    /// Turn the review gate off for this repository
    #[arg(long)]
    disable_review_gate: bool,
}

pub fn run_setup(
    SetupArgs { action: args, host, profile }: &SetupArgs,
    context: &InvocationContext,
    output: Output,
) -> Result<ExitCode> {
    let (directories, config_path) = (&context.directories, context.directories.get_kimi_config_path());
    let print_result = |has_changed: bool, message: &str| {
        let render_text = || sanitize_text(&format!("{message} {}.\n", config_path.display()));
        output.print_value(&json!({ "config": config_path, "changed": has_changed }), render_text)
    };
    if let Some(host) = *host {
        match args.uninstall {
            true => uninstall_host_plugin(host, profile.as_deref(), context, output),
            false => install_host_plugin(host, profile.as_deref(), context, output),
        }
    } else if args.models {
        run_models(context, output)
    } else if args.print {
        output.print_value(&json!({ "entries": hook_entries::render_entries() }), hook_entries::render_entries)
    } else if args.check {
        certify::require_working_hooks(
            directories,
            &KimiProgram::find(directories, &context.cwd)?,
            &KimiConfig::load(&config_path)?,
        )?;
        print_result(false, "The hook entries are in")
    } else if args.uninstall {
        SupervisorPool::new(directories).stop_supervisors();
        let has_changed = hook_entries::uninstall_entries(&config_path)?;
        print_result(
            has_changed,
            if has_changed { "Removed the hook entries from" } else { "There are no hook entries in" },
        )
    } else if args.enable_review_gate || args.disable_review_gate {
        set_review_gate(context, args.enable_review_gate, output)
    } else {
        install_hooks(context, output)
    }
}

fn set_review_gate(context: &InvocationContext, is_enabled: bool, output: Output) -> Result<ExitCode> {
    Config::save_review_gate(&context.directories, &context.workspace, is_enabled)?;
    if is_enabled {
        review_gate::record_baselines(context)?;
    } else {
        review_gate::reset_state(context);
    }
    output.print_value(&json!({ "workspace": context.workspace, "review_gate": is_enabled }), || {
        let setting = if is_enabled { "on" } else { "off" };
        sanitize_text(&format!("The review gate is {setting} for {}.\n", context.workspace.display()))
    })
}

fn install_hooks(context: &InvocationContext, output: Output) -> Result<ExitCode> {
    let (directories, config_path) = (&context.directories, context.directories.get_kimi_config_path());
    let program = KimiProgram::find(directories, &context.cwd)?;
    let kimi_config = KimiConfig::load(&config_path)?;
    certify::require_accepted_hooks(directories, &program, &kimi_config)?;
    let has_changed = hook_entries::install_entries(&config_path)?;
    let certificate = certify::load_or_certify(directories, &program, print_diagnostic)?;
    certificate.require_kind(JobKind::Ask)?;

    let kind_errors = JobKind::VARIANTS.iter().filter_map(|kind| certificate.require_kind(*kind).err());
    for error in kind_errors
        .chain(kimi_config.resolve_model(None).err())
        .chain(certificate.require_no_plan_mode(&kimi_config).err())
    {
        print_diagnostic(&render::job::render_error("warning", &error));
    }
    let plugins = inventory::list_plugins(&directories.kimi_home);
    let plugin_ids: Vec<_> =
        plugins.iter().filter(|plugin| plugin.offers_tools()).map(|plugin| plugin.id.as_str()).collect();
    if !plugin_ids.is_empty() {
        let ids = plugin_ids.join(", ");
        print_diagnostic(&format!(
            "note: Jobs deny the tools of these Kimi plugins: {ids}. See `kimi-companion inventory`."
        ));
    }
    let (version, certified_kinds) = (&certificate.version, certificate.list_certified_kinds());
    let hosts = list_hosts(context);
    let host_statuses: Vec<_> = hosts.iter().map(|(host, status)| json!({ "host": host, "plugin": status })).collect();
    let result = json!({ "config": config_path, "changed": has_changed, "kimi_version": version, "certified": certified_kinds, "hosts": host_statuses });
    output.print_value(&result, || {
        let kinds = certified_kinds.iter().map(JobKind::to_string).collect::<Vec<_>>().join(", ");
        let action = if has_changed { "Added the hook entries to" } else { "The hook entries are already in" };
        let (path, host_lines) = (config_path.display(), hosts.iter().map(describe_host).collect::<String>());
        sanitize_text(&format!(
            "{action} {path}.\nKimi {version} is certified for: {kinds}.\n{host_lines}Try: kimi-companion review\n"
        ))
    })
}
