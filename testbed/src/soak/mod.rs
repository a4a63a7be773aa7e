//! Random churn and faults against the real operator, judged from the soak's own record of events.
//!
//! ```text
//! churn ──► API server ◄── proxy ◄── operator      faults strike these three
//!               └──► record ──► judge
//! ```
//!
//! The seed fixes the sequence of changes and faults. It cannot fix how the operator's work falls
//! between them.

mod churn;
mod faults;
mod judge;
mod lane;
mod record;
mod settled;

use std::{
    path::PathBuf,
    thread,
    time::{Duration, Instant},
};

use anyhow::{Result, ensure};
use fastrand::Rng;
pub use judge::Verdict;

use self::{churn::Churn, faults::Faults, lane::Lane, record::Record};
use crate::{Cluster, Options, objects::POLICY, within};

const STEP: Duration = Duration::from_millis(25);
/// Covers a takeover, a silent watch and the longest back-off, one after the other.
const TIME_TO_SETTLE: Duration = Duration::from_mins(2);
const PROGRESS_LINES: u32 = 20;

pub struct Settings {
    pub refguard: PathBuf,
    pub seed: u64,
    /// Fixes the number of steps, so a slow machine takes longer and tests no less.
    pub duration: Duration,
    /// 1, or 2 with leader election.
    pub replicas: usize,
}

/// Prints progress as it goes. An error means that the run could not be judged.
pub fn run(settings: &Settings) -> Result<Verdict> {
    let cluster = Cluster::start(Options::default())?;
    cluster.install(&settings.refguard)?;
    cluster.apply_manifest(&settings.refguard, "admission")?;
    lane::install(&cluster.api)?;
    let mut seeds = Rng::with_seed(settings.seed);
    let mut record = Record::start(&cluster.api)?;
    let mut faults = Faults::start(&cluster, settings, seeds.fork())?;
    let mut churn = Churn::start(&cluster.api, seeds.fork())?;

    println!("seed {}; no operator is killed in the second half, so that growth shows", settings.seed);
    println!("{:>7} {:>8} {:>7}  memory of each operator (its age)", "time", "events", "faults");
    let start = Instant::now();
    let steps_per_line = settings.duration.as_millis().div_ceil((STEP * PROGRESS_LINES).as_millis());
    for line in 0..PROGRESS_LINES {
        for _ in 0..steps_per_line {
            let next_step = Instant::now() + STEP;
            churn.step()?;
            faults.step(&mut record, line < PROGRESS_LINES / 2)?;
            record.read()?;
            thread::sleep(next_step.saturating_duration_since(Instant::now()));
        }
        let (seconds, events) = (start.elapsed().as_secs(), record.changes.len());
        println!("{seconds:>5} s {events:>8} {:>7}  {}", faults.injected, faults.memory()?);
    }

    faults.stop()?;
    churn.finish_slow_referrers()?;
    let mut stuck = settle(&mut record, |record| Ok(settled::mismatches(&record.current)))?;
    record.catch_up()?;
    let mut verdict = judge::judge(&mut record.changes, &churn.deeds);

    if stuck.is_empty() {
        churn.delete_referrers()?;
        Lane::ALL.iter().try_for_each(|lane| cluster.api.delete(&lane.policy_key()).map(drop))?;
        stuck = settle(&mut record, |record| {
            Ok(settled::leftovers(&record.current, &cluster.api.list(POLICY, "")?))
        })?;
    }
    verdict.stuck = stuck;
    faults.finish(!verdict.passed())?;
    Ok(verdict)
}

/// Waits until `wrong` finds nothing, and returns what it found last.
fn settle(record: &mut Record, wrong: impl Fn(&Record) -> Result<Vec<String>>) -> Result<Vec<String>> {
    let mut found = Vec::new();
    let outcome = within(TIME_TO_SETTLE, "the cluster has settled", || {
        found.clear();
        record.catch_up()?;
        found = wrong(record)?;
        ensure!(found.is_empty(), "not yet");
        Ok(())
    });
    if found.is_empty() { outcome.map(|()| found) } else { Ok(found) }
}
