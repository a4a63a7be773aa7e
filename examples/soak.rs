//! The command line of the soak. `scripts/soak` builds the operator and runs this.

use std::{path::PathBuf, process::ExitCode, time::Duration};

use anyhow::Result;
use clap::Parser;
use testbed::soak::{self, Settings};

/// Runs random churn and faults against refguard on a private control plane.
///
/// Exits with 1 if anything was lost or is stuck.
#[derive(Parser)]
#[command(name = "scripts/soak", bin_name = "scripts/soak")]
struct Args {
    /// How long the churn and faults last, or longer if the machine cannot keep pace
    #[arg(long, default_value_t = 600)]
    seconds: u64,
    /// Fixes the sequence of changes and faults [default: random]
    #[arg(long)]
    seed: Option<u64>,
    /// How many operators run; two elect a leader
    #[arg(long, default_value_t = 1, value_parser = clap::value_parser!(u8).range(1..=2))]
    replicas: u8,
    /// The binary under test [default: this checkout's debug build]
    #[arg(long, value_name = "PATH")]
    refguard: Option<PathBuf>,
}

fn main() -> Result<ExitCode> {
    let args = Args::parse();
    let verdict = soak::run(&Settings {
        refguard: args.refguard.map_or_else(testbed::binaries::built_refguard, Ok)?,
        seed: args.seed.unwrap_or_else(|| fastrand::u64(..1_000_000)),
        duration: Duration::from_secs(args.seconds),
        replicas: args.replicas.into(),
    })?;
    println!("{verdict}");
    Ok(if verdict.passed() { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}
