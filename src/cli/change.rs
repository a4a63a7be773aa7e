//! What the commands that change a cluster share: asking first, and reporting afterwards.

use std::io::{self, IsTerminal, Write};

use anyhow::ensure;
use clap::Args;
use serde::Serialize;

use super::output::{Named, Report};
use crate::api::Key;

#[derive(Args)]
pub struct Consent {
    /// Do not ask first
    #[arg(short, long)]
    yes: bool,
    /// Show what would be done, and change nothing
    #[arg(long)]
    pub dry_run: bool,
}

impl Consent {
    /// Fails unless the user agrees, or there is no need to ask.
    pub fn ask(&self, question: &str) -> anyhow::Result<()> {
        if self.yes || self.dry_run {
            return Ok(());
        }
        write!(io::stderr(), "{question} [y/N] ")?;
        let mut answer = String::new();
        // Only a terminal echoes the end of the line.
        if io::stdin().read_line(&mut answer)? == 0 || !io::stdin().is_terminal() {
            writeln!(io::stderr())?;
        }
        let agreed = ["y", "yes"].contains(&answer.trim().to_lowercase().as_str());
        ensure!(agreed, "not confirmed, so nothing was changed; answer y, or pass --yes");
        Ok(())
    }

    pub fn outcome(&self) -> Outcome {
        Outcome { dry_run: self.dry_run, changes: Vec::new(), problems: Vec::new() }
    }
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Outcome {
    dry_run: bool,
    changes: Vec<Change>,
    pub problems: Vec<String>,
}

#[derive(Serialize)]
struct Change {
    object: Named,
    action: &'static str,
}

impl Outcome {
    pub fn add(&mut self, key: &Key, action: &'static str) {
        self.changes.push(Change { object: key.into(), action });
    }
}

impl Report for Outcome {
    fn lines(&self) -> Vec<String> {
        if self.changes.is_empty() && self.problems.is_empty() {
            return vec!["There is nothing to do.".to_owned()];
        }
        let suffix = if self.dry_run { " (dry run)" } else { "" };
        self.changes.iter().map(|it| format!("{} {}{suffix}", it.object, it.action)).collect()
    }

    fn problems(&self) -> &[String] {
        &self.problems
    }
}
