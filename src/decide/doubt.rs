//! Unknown means in use: every reason to distrust "nothing refers to this".

use std::fmt;

use super::{Basis, Need, claim};
use crate::{
    api::{Key, Name, Resource},
    compile::Plan,
    extract::Record,
    index::{Feed, Index, Suspicion},
};

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Doubt {
    /// This policy guards the kind, and is wrong or unchecked.
    Policy(Name),
    /// This resource cannot be read, or has not been yet.
    Feed(Resource),
    /// This referrer could not be read whole, and could name the target.
    Object(Key),
}

impl fmt::Display for Doubt {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Policy(name) => write!(f, "policy {name} is not Ready"),
            Self::Feed(resource) => write!(f, "`{resource}` cannot be read"),
            Self::Object(key) => write!(f, "{key} cannot be read whole"),
        }
    }
}

/// Fails on any doubt. Otherwise adds to `basis` each place where a referrer could be.
pub(super) fn before_release(
    index: &Index,
    key: &Key,
    record: &Record,
    basis: &mut Basis,
) -> Result<(), Doubt> {
    if let Some(feed) = index.target_feed(key.kind) {
        synced(index, feed.reader.resource)?;
    }
    let is_live = !record.is_terminating();
    // A deleted policy wants nothing of a live target, however wrong it is.
    for policy in index.policies_for(key.kind).filter(|policy| !(policy.draining && is_live)) {
        if policy.paused && policy.guarded.contains(&key.kind) {
            return Err(Doubt::Policy(policy.name.clone()));
        }
        let Some(plan) = policy.enforced_on(key.kind) else { continue };
        if is_live && !could_want(index, plan, key, record, basis)? {
            continue;
        }
        survey(index, plan, key, Seeking::Holders, basis)?;
    }
    Ok(())
}

/// Whether a referrer would make this plan protect the live target.
pub(super) fn could_want(
    index: &Index,
    plan: &Plan,
    key: &Key,
    record: &Record,
    basis: &mut Basis,
) -> Result<bool, Doubt> {
    if !plan.slots_for(key.kind).any(|(slot, _)| claim::selects(plan, slot, key, record)) {
        return Ok(false);
    }
    let Some(home) = plan.namespace_selector.as_ref().and_then(|_| key.home()) else { return Ok(true) };
    let namespaces = synced(index, Resource::namespaces())?;
    if claim::selects_namespace(index, plan, key) {
        return Ok(true);
    }
    // A write's preconditions cover the target's own labels, but not those of its namespace.
    let version = namespaces.get(&home).map_or_default(|it| it.version.clone());
    basis.versions.insert(home, version);
    basis.needs.insert(Need::all(Resource::namespaces()));
    Ok(false)
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Seeking {
    Holders,
    /// Also references that hold nothing, and any object with any trouble.
    AnyUse,
}

/// Looks over each place from which an object could name `target` under this plan.
pub(super) fn survey(
    index: &Index,
    plan: &Plan,
    target: &Key,
    seeking: Seeking,
    basis: &mut Basis,
) -> Result<(), Doubt> {
    let any_use = seeking == Seeking::AnyUse;
    let matters =
        |it: &Suspicion| it.plan == plan.id && (any_use || it.counts && it.hides.covers(plan, target.kind));
    for resource in plan.referrers.iter().map(|referrer| referrer.resource) {
        let Some(span) = plan.reach(resource, target, any_use) else { continue };
        let suspects = &synced(index, resource)?.suspects;
        let mut doubtful = suspects.suspicions().filter(matters).flat_map(|it| suspects.within(it, &span));
        if let Some(key) = doubtful.find(|key| any_use || *key != target) {
            return Err(Doubt::Object(key.clone()));
        }
        basis.needs.insert(Need { resource, span });
    }
    // A kind is empty for being absent only until someone installs it.
    if plan.lacks_referrer_kind && plan.slots_for(target.kind).next().is_some() {
        for resource in Resource::definitions() {
            synced(index, resource)?;
            basis.needs.insert(Need::all(resource));
        }
    }
    Ok(())
}

pub(super) fn synced(index: &Index, resource: Resource) -> Result<&Feed, Doubt> {
    index.feed(resource).filter(|feed| feed.is_synced()).ok_or(Doubt::Feed(resource))
}
