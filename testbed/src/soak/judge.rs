//! Replays the record, and blames the operator for each change that its promises rule out.
//!
//! The judge cannot see when a confirmation began, but it knows two bounds: after the version of the
//! target that was released, and no more than [`WINDOW`] before the release. A reference from before
//! either had to be seen. A later one falls within the documented limits, and is counted apart.

#[cfg(test)]
mod tests;

use std::{
    collections::{BTreeMap, BTreeSet},
    fmt,
    time::{Duration, Instant},
};

use super::{
    churn::Deeds,
    lane::{LEAK_WAIT, Lane},
    record::{Change, Object},
};
use crate::Key;

/// A confirmation is good for 5 s. The rest is for the write that it permits, which no fault here delays.
const WINDOW: Duration = Duration::from_secs(15);

#[derive(Debug, Default)]
pub struct Verdict {
    /// Deletions that had to wait for a referrer.
    pub holds: usize,
    pub releases: usize,
    pub refusals: usize,
    pub leaks_deleted: usize,
    /// Targets that went while in use, because the delete came before the finalizer. By lane.
    pub deleted_first: BTreeMap<&'static str, usize>,
    /// Targets that went while in use, because the referrer may have come after the confirmation.
    pub referred_late: BTreeMap<&'static str, usize>,
    /// Broken promises: something was released, deleted or marked that must not have been.
    pub lost: Vec<String>,
    pub stuck: Vec<String>,
}

impl Verdict {
    pub fn passed(&self) -> bool {
        self.lost.is_empty() && self.stuck.is_empty()
    }
}

impl fmt::Display for Verdict {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { holds, releases, refusals, leaks_deleted, .. } = self;
        writeln!(
            f,
            "{holds} deletions held, {refusals} refused, {releases} releases, {leaks_deleted} leaks deleted"
        )?;
        writeln!(f, "Gone while in use, within the documented limits:")?;
        for (cause, lanes) in [
            ("the delete came before the finalizer", &self.deleted_first),
            ("the referrer came after the confirmation could have begun", &self.referred_late),
        ] {
            writeln!(f, "{:>6}  {cause} {lanes:?}", lanes.values().sum::<usize>())?;
        }
        for problem in self.lost.iter().chain(&self.stuck) {
            writeln!(f, "FAILED: {problem}")?;
        }
        write!(f, "{} lost, {} stuck", self.lost.len(), self.stuck.len())
    }
}

/// A reference that has stood without a break since `version`.
struct Edge {
    version: u64,
    at: Instant,
    /// It has been part of a cycle of Terminating objects, which may go in any order.
    deadlocked: bool,
}

struct Replay<'a> {
    deeds: &'a Deeds,
    /// Each object, and when it was created.
    objects: BTreeMap<&'a Key, (&'a Object, Instant)>,
    /// By target, then referrer.
    edges: BTreeMap<&'a Key, BTreeMap<&'a Key, Edge>>,
    verdict: Verdict,
}

pub fn judge(changes: &mut [Change], deeds: &Deeds) -> Verdict {
    changes.sort_by_key(|change| change.object.version);
    let lost = deeds.not_refused.iter().map(|key| format!("the deletion of {key} was not refused")).collect();
    let verdict = Verdict { refusals: deeds.refused, lost, ..Verdict::default() };
    let mut replay = Replay { deeds, objects: BTreeMap::new(), edges: BTreeMap::new(), verdict };
    for change in &*changes {
        if let Some(&(before, created)) = replay.objects.get(&change.object.key)
            && let Err(problem) = replay.check(before, created, change)
        {
            let Object { key, version, .. } = &change.object;
            replay.verdict.lost.push(format!("{key} {problem}, at version {version}"));
        }
        replay.apply(change);
    }
    replay.verdict
}

impl<'a> Replay<'a> {
    fn check(&mut self, before: &Object, created: Instant, change: &Change) -> Result<(), String> {
        let (after, lane) = (&change.object, before.lane);
        let in_use = self.holders(&before.key).next().is_some();
        if (after.protected || after.denied) && !(lane.protects() && after.is_target()) {
            return Err("was given a finalizer".into());
        }
        let deleted_now = (change.gone || after.terminating) && !before.terminating;
        if deleted_now && !self.deeds.deleted.contains(&before.uid) {
            // The rest of the wait is allowed for the record's own delay.
            let waited = change.at.saturating_duration_since(created) >= LEAK_WAIT / 2;
            if !(lane == Lane::Leaks && before.in_scope() && waited) {
                return Err("was deleted, though nobody asked".into());
            }
            self.verdict.leaks_deleted += 1;
            return self.check_confirmed(before, change);
        }
        if deleted_now {
            if change.gone && in_use && lane.protects() && before.in_scope() {
                *self.verdict.deleted_first.entry(lane.name()).or_default() += 1;
            }
            self.verdict.holds += usize::from(!change.gone && in_use && after.protected);
            return Ok(());
        }
        let released = before.protected && (change.gone || !after.protected);
        let undenied = before.denied && !after.denied && !before.terminating;
        if !(released || undenied) || self.deeds.stripped.contains(&after.version) {
            return Ok(());
        }
        self.verdict.releases += usize::from(released);
        match (before.terminating, before.in_scope()) {
            (false, false) => Ok(()),
            (false, true) if lane == Lane::Always => Err("was released before it was deleted".into()),
            _ => self.check_confirmed(before, change),
        }
    }

    /// For a change that needed a confirmation of the version `before`.
    fn check_confirmed(&mut self, before: &Object, change: &Change) -> Result<(), String> {
        let had_to_be_seen = |edge: &Edge| {
            edge.version < before.version || change.at.saturating_duration_since(edge.at) > WINDOW
        };
        if let Some((referrer, edge)) = self.holders(&before.key).find(|(_, edge)| had_to_be_seen(edge)) {
            return Err(format!("was let go while {referrer} had used it since version {}", edge.version));
        }
        if change.gone && self.holders(&before.key).next().is_some() {
            *self.verdict.referred_late.entry(before.lane.name()).or_default() += 1;
        }
        Ok(())
    }

    fn holders(&self, target: &Key) -> impl Iterator<Item = (&&'a Key, &Edge)> {
        self.edges.get(target).into_iter().flatten().filter(|(_, edge)| !edge.deadlocked)
    }

    fn apply(&mut self, change: &'a Change) {
        let Change { at, object, gone } = change;
        let before = self.objects.remove(&object.key);
        for target in before.iter().flat_map(|(before, _)| &before.uses) {
            if *gone || !object.uses.contains(target) {
                self.edges.entry(target).or_default().remove(&object.key);
            }
        }
        if *gone {
            // These will hold the next object of that name.
            self.edges.entry(&object.key).or_default().values_mut().for_each(|edge| edge.deadlocked = false);
            return;
        }
        self.objects.insert(&object.key, (object, before.map_or(*at, |(_, created)| created)));
        for target in &object.uses {
            let edge = Edge { version: object.version, at: *at, deadlocked: false };
            self.edges.entry(target).or_default().entry(&object.key).or_insert(edge);
        }
        let mut cycle = self.downstream(&object.key);
        cycle.retain(|member| self.downstream(member).contains(&object.key));
        for member in &cycle {
            for (referrer, edge) in self.edges.entry(member).or_default() {
                edge.deadlocked |= cycle.contains(referrer);
            }
        }
    }

    /// What can be reached from `start` through Terminating objects alone.
    fn downstream(&self, start: &'a Key) -> BTreeSet<&'a Key> {
        let (mut reached, mut next) = (BTreeSet::new(), vec![start]);
        while let Some(key) = next.pop() {
            if let Some((object, _)) = self.objects.get(key).filter(|(object, _)| object.terminating) {
                next.extend(object.uses.iter().filter(|target| reached.insert(*target)));
            }
        }
        reached
    }
}
