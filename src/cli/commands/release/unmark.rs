//! Takes each of refguard's marks off one object, and nothing else.

use anyhow::{Context, bail, ensure};
use serde::de::IgnoredAny;
use serde_json::{Value, json};

use crate::{
    api::marks::{DRAIN, HELD, HELD_BY, SKIP},
    cli::read::{Sighting, Spotter},
    cluster::{Cluster, Precondition},
    extract::Record,
};

const ATTEMPTS: usize = 10;

fn kept_finalizers(record: &Record) -> Vec<&str> {
    record.other_finalizers().filter(|name| *name != DRAIN).collect()
}

fn has_our_finalizer(record: &Record) -> bool {
    kept_finalizers(record).len() < record.finalizers.len()
}

pub fn is_marked(record: &Record) -> bool {
    has_our_finalizer(record) || record.held_note.is_some()
}

fn would_go(record: &Record) -> bool {
    record.is_terminating() && kept_finalizers(record).is_empty()
}

pub fn action(record: &Record) -> &'static str {
    if would_go(record) { "released and deleted" } else { "released" }
}

/// With `skip`, an object that survives is also opted out.
pub async fn unmark(cluster: &Cluster, seen: &Sighting, skip: bool) -> anyhow::Result<()> {
    let failed = || format!("cannot release {}", seen.key);
    let mut record = seen.record.clone();
    for _ in 0..ATTEMPTS {
        let Some(patch) = next_patch(&record, skip) else { return Ok(()) };
        let version = Precondition::of(seen.resource, &seen.key, &record);
        match cluster.patch_metadata::<IgnoredAny>(&version, patch).await {
            Ok(_) if record.held_note.is_none() || would_go(&record) => return Ok(()),
            Err(error) if !error.is_overtaken() => return Err(error).with_context(failed),
            _ => {}
        }
        let now = cluster.fetch(&Spotter::of(seen.resource), &seen.key).await.with_context(failed)?;
        let Some(now) = now.filter(|now| now.record.uid == record.uid) else { return Ok(()) };
        // The user agreed to leave a live object unprotected, and not to lose it.
        ensure!(
            now.record.is_held() <= seen.record.is_held(),
            "{}: it has just been deleted, and is held",
            failed()
        );
        record = now.record;
    }
    bail!("{}: it keeps changing", failed())
}

/// The label goes in a second step, because admission refuses a write that drops it with the finalizer.
fn next_patch(record: &Record, skip: bool) -> Option<Value> {
    // On an RBAC object, a change to more than finalizers takes the right to grant its rules.
    if skip && !record.skip && !would_go(record) {
        Some(json!({"finalizers": kept_finalizers(record), "annotations": {SKIP: "true"}}))
    } else if has_our_finalizer(record) {
        Some(json!({"finalizers": kept_finalizers(record)}))
    } else {
        record.held_note.map(|_| json!({"labels": {HELD: null}, "annotations": {HELD_BY: null}}))
    }
}
