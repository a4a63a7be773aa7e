//! What a verdict could come to rest on, for a caller that fills the index only as far as it must.

use itertools::Itertools;

use super::Need;
use crate::{
    api::{Key, Resource},
    extract::Record,
    index::{Index, Policy},
};

/// The policies with a say in a target. For one that is not held, that includes those which write no finalizer.
pub fn concerned<'a>(
    index: &'a Index,
    key: &Key,
    target: &Record,
) -> impl Iterator<Item = &'a Policy> + use<'a> {
    let (is_held, kind) = (target.is_held(), key.kind);
    index.policies_for(kind).filter(move |policy| !is_held || policy.enforced_on(kind).is_some())
}

/// Covers the [`super::Basis`] of any verdict on this target, but for other members of a cycle and for
/// which kinds are defined.
pub fn may_need(index: &Index, key: &Key, record: &Record) -> Vec<Need> {
    let plans = concerned(index, key, record).filter_map(|policy| policy.plan.as_deref()).collect_vec();
    let is_live = !record.is_terminating();
    let could_leak = is_live && plans.iter().any(|plan| plan.delete_after.is_some());
    let mut needs = Vec::new();
    for plan in plans {
        let referrers = plan.referrers.iter().map(|referrer| referrer.resource);
        let near = |resource| Some(Need { resource, span: plan.reach(resource, key, could_leak)? });
        needs.extend(referrers.clone().filter_map(near));
        if is_live && plan.namespace_selector.is_some() {
            needs.push(Need::all(Resource::namespaces()));
        }
        // Telling a leak from a typo takes each of the policy's referrers and targets.
        if is_live && plan.delete_after.is_some() {
            let targets = plan.target_resources().into_iter().filter_map(|it| index.target_feed(it.kind));
            needs.extend(referrers.chain(targets.map(|feed| feed.reader.resource)).map(Need::all));
        }
    }
    needs
}
