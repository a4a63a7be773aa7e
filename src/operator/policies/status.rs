//! Puts what is known of a policy into the form of its status.

use std::time::Duration;

use itertools::Itertools;
use k8s_openapi::{
    apimachinery::pkg::apis::meta::v1::{Condition, Time},
    jiff::Timestamp,
};

use super::{
    Case, Tracked,
    readiness::{State, summarise},
};
use crate::{
    api::{PolicyStatus, Reason, ReferencePolicy},
    operator::events::clip,
};

/// A policy that was Ready stays so through a sync this short, such as that of a restart.
const SYNC_UNREPORTED: Duration = Duration::from_secs(3);
const MAX_MESSAGE_BYTES: usize = 4096;

/// The status that the policy should have, or `None` to leave it as it is for now.
pub(super) fn wanted(case: &Case<'_>, tracked: &Tracked) -> Option<PolicyStatus> {
    let Case { scene, object, policy, .. } = case;
    let guarded = &policy.guarded | &policy.wanted_kinds();
    let is_a_brief_sync = matches!(tracked.readiness.state(), State::Working(_))
        && tracked.readiness.has_worked_for(scene.now) < SYNC_UNREPORTED;
    if is_a_brief_sync && was_ready(object) && guarded == object.guarded_kinds() {
        return None;
    }
    let right = tracked.check.current(object).filter(|compiled| compiled.problems.is_empty());
    Some(PolicyStatus {
        observed_generation: object.metadata.generation,
        conditions: Some(conditions(case, tracked)?),
        guarded_kinds: Some(guarded.iter().map(ToString::to_string).sorted().collect()),
        validated: right.map(|compiled| &compiled.validated).or(object.validated()).cloned(),
        counts: tracked.census.counts,
    })
}

fn was_ready(object: &ReferencePolicy) -> bool {
    let ready = object.condition("Ready");
    ready.is_some_and(|it| it.status == "True" && it.observed_generation == object.metadata.generation)
}

fn conditions(case: &Case<'_>, tracked: &Tracked) -> Option<Vec<Condition>> {
    let owed = tracked.sweep.owed().map(|owed| {
        format!(
            "waiting to let go: {owed}. `refguard why` explains an object, and `refguard release` frees it"
        )
    });
    let (ready, reason, message) = match tracked.readiness.state() {
        State::Unchecked => return None,
        State::Failed(reason, message) => ("False", reason.to_string(), message.as_str()),
        _ if case.policy.draining => {
            ("Unknown", "Draining".to_owned(), owed.as_deref().unwrap_or("letting go"))
        }
        State::Working(message) => ("Unknown", Reason::Reconciling.to_string(), message.as_str()),
        State::Ready => ("True", "Ready".to_owned(), ""),
    };
    let if_ready_is = |status| (ready == status).then_some((reason.as_str(), message));
    let flag = |name, found: Option<(&str, &str)>| match found {
        Some((reason, message)) => condition(case.object, name, "True", reason, message),
        None => condition(case.object, name, "False", "AsExpected", ""),
    };
    Some(vec![
        condition(case.object, "Ready", ready, &reason, message),
        flag("Reconciling", owed.as_deref().map(|owed| ("Draining", owed)).or(if_ready_is("Unknown"))),
        flag("Stalled", if_ready_is("False")),
        flag("Degraded", degradation(case, tracked).as_ref().map(|(reason, message)| (*reason, &**message))),
    ])
}

/// The first trouble that leaves the policy as a whole working.
fn degradation(case: &Case<'_>, tracked: &Tracked) -> Option<(&'static str, String)> {
    let Case { scene, targets, object, policy } = case;
    if let Some((key, trouble)) = &tracked.census.first_trouble {
        let others = tracked.census.troubled - 1;
        let others =
            if others > 0 { format!(" ({others} more cannot be read either)") } else { String::new() };
        let message =
            format!("{key}: {trouble}{others}. What it may name is kept; correct the object or the policy");
        return Some(("ObjectUnreadable", message));
    }
    if let Some(fault) = targets.faults().first_among(&(&policy.guarded | &policy.named)) {
        return Some(("CallFailing", fault.to_owned()));
    }
    if tracked.readiness.is_ready()
        && policy.plan.as_ref().is_some_and(|plan| scene.index.looks_like_a_typo(plan.id))
    {
        let message = "spec.references: there are referrers, and none names a target that exists, so nothing is \
                       deleted; look for a typo with `refguard list --dangling -A`";
        return Some(("NothingResolves", message.to_owned()));
    }
    let warnings = &tracked.check.current(object)?.warnings;
    (!warnings.is_empty()).then(|| ("DefinitionChanged", summarise(warnings)))
}

fn condition(object: &ReferencePolicy, name: &str, status: &str, reason: &str, message: &str) -> Condition {
    let unchanged = object.condition(name).filter(|stored| stored.status == status);
    Condition {
        type_: name.to_owned(),
        status: status.to_owned(),
        reason: reason.to_owned(),
        message: clip(message, MAX_MESSAGE_BYTES).to_owned(),
        observed_generation: object.metadata.generation,
        last_transition_time: unchanged
            .map_or_else(|| Time(Timestamp::now()), |it| it.last_transition_time.clone()),
    }
}
