//! Whether `deleteUnreferencedAfter` applies to a target. A deletion cannot be taken back, so
//! anything unusual means no.

use super::{Basis, Need, doubt, is_exempt};
use crate::{
    api::Key,
    extract::Record,
    index::{Index, Policy},
};

/// The grounds on which `policy` would delete this target after its wait, whatever its mode.
pub fn leaked_under(index: &Index, policy: &Policy, key: &Key, record: &Record) -> Option<Basis> {
    let plan = policy.plan.as_deref().filter(|plan| plan.delete_after.is_some())?;
    let is_sure = policy.ready && !policy.paused && !policy.draining && !plan.lacks_referrer_kind;
    let is_plain = !record.is_terminating() && record.troubles.is_empty() && !is_exempt(index, key, record);
    let mut basis = Basis { strict: true, ..Basis::default() };
    if !is_sure
        || !is_plain
        || index.looks_like_a_typo(plan.id)
        || !doubt::could_want(index, plan, key, record, &mut basis).ok()?
    {
        return None;
    }
    basis.versions.insert(key.clone(), record.version.clone());
    // Which references resolve depends on each target kind, and on each referrer wherever it is.
    for resource in plan.target_resources() {
        index.target_feed(resource.kind).filter(|feed| feed.is_synced())?;
    }
    for resource in policy.supporting_resources() {
        doubt::synced(index, resource).ok()?;
        basis.needs.insert(Need::all(resource));
    }

    // Any policy's reference is use, even one that holds nothing.
    for other in index.policies_for(key.kind) {
        if other.paused {
            return None;
        }
        let Some(plan) = other.plan.as_deref() else { continue };
        if [false, true].into_iter().any(|ignored| index.links(key, plan.id, ignored).next().is_some()) {
            return None;
        }
        doubt::survey(index, plan, key, doubt::Seeking::AnyUse, &mut basis).ok()?;
    }
    Some(basis)
}
