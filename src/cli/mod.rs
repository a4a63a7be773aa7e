//! The command line.
//!
//! ```text
//! session, object, files ──► read ──► commands ──► change ──► output
//!    what the user names
//! ```
//!
//! The commands answer with the operator's own code, from what they [`read`] with the user's
//! credentials. So they work while the operator is down.

mod change;
mod commands;
mod files;
mod machinery;
mod object;
mod output;
mod read;
mod session;

use std::process::ExitCode;

use clap::{CommandFactory, FromArgMatches, Parser};

use self::{commands::Command, session::Connection};

/// Keeps Kubernetes objects from being deleted while others refer to them.
#[derive(Parser)]
#[command(name = "refguard", version)]
#[command(after_help = "Exit codes: 0 done, 1 refused or found a problem, 2 usage.")]
struct Cli {
    #[command(subcommand)]
    command: Command,
    #[command(flatten)]
    connection: Connection,
}

/// One thread does all but decoding lists, so an event reaches its patch without a hand-over.
#[tokio::main(flavor = "current_thread")]
pub async fn main() -> ExitCode {
    let matches = Cli::command().bin_name(session::program()).get_matches();
    let Cli { command, connection } = Cli::from_arg_matches(&matches).unwrap_or_else(|usage| usage.exit());
    command.execute(connection).await.unwrap_or_else(|error| match error.downcast::<clap::Error>() {
        Ok(usage) => usage.exit(),
        Err(error) => {
            output::complain(format_args!("{error:#}"));
            ExitCode::FAILURE
        }
    })
}
