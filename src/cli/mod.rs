//! The command line: a file for each subcommand, or for subcommands that differ only in their options.

mod apply;
mod cancel;
mod change_selection;
mod diff;
mod dismiss;
mod doctor;
mod entry_point;
mod inventory;
mod man;
mod models;
mod output;
mod piped_input;
mod post;
mod prompt;
mod prune;
mod replay;
mod result;
mod review_gate;
mod root_command;
mod setup;
mod setup_host;
mod slash_command;
mod status;
mod status_watch;
mod steer;
mod submit;
mod usage;
mod value_parser;
mod wait;

pub use self::entry_point::main;
pub use self::root_command::Cli;
