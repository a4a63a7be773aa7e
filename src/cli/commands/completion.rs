//! `refguard completion`: a completion script for a shell.

use std::process::ExitCode;

use clap::Args;
use clap_complete::Shell;

use crate::cli::{
    output::print,
    session::{PLUGIN, is_plugin},
};

/// Print a shell completion script
#[derive(Args)]
#[command(after_help = "Examples:
  source <(refguard completion bash)
  refguard completion fish > ~/.config/fish/completions/refguard.fish")]
pub struct Command {
    /// The shell that will read it
    shell: Shell,
}

impl Command {
    pub fn execute(self, mut cli: clap::Command) -> anyhow::Result<ExitCode> {
        // Into memory, because the generator panics if it cannot write.
        let mut script = Vec::new();
        clap_complete::generate(
            self.shell,
            &mut cli,
            if is_plugin() { PLUGIN } else { "refguard" },
            &mut script,
        );
        print(&String::from_utf8(script)?)?;
        Ok(ExitCode::SUCCESS)
    }
}
