fn main() -> std::process::ExitCode {
    kimi_companion::cli::main().into()
}

/// Responds to Kimi's hook before Rust's runtime sets up its stack guard, which would add a tenth to every decision.
/// Only with glibc are the arguments known this early; elsewhere `main` responds.
#[cfg(all(target_os = "linux", target_env = "gnu"))]
#[used]
#[unsafe(link_section = ".init_array")]
static BEFORE_MAIN: extern "C" fn() = {
    extern "C" fn run_hook_early() {
        if std::env::args_os().skip(1).eq(["approval-hook"]) {
            std::process::exit(kimi_companion::hooks::approval::run_approval_hook().into());
        }
    }
    run_hook_early
};
