//! Whether a policy is Ready and, if not, the first thing that it waits for.

use std::{
    mem,
    time::{Duration, Instant},
};

use itertools::Itertools;

use super::{Case, Check, denies};
use crate::{
    api::{Reason, ReferencePolicy},
    compile::Problem,
    index::{Health, Policy},
    operator::admission::{Admission, Denial},
};

/// How long Ready waits for the first finalizers, so that a hanging call cannot keep it away.
const PROTECTING_AWAITED: Duration = Duration::from_secs(30);
const PROBLEMS_SHOWN: usize = 3;

/// Each message gives the field, the cause and the fix.
#[derive(Clone, Default, PartialEq)]
pub(super) enum State {
    /// The current spec has not been checked, so there is nothing to say about it.
    #[default]
    Unchecked,
    Working(String),
    Failed(Reason, String),
    Ready,
}

#[derive(Default)]
pub(super) struct Readiness {
    state: State,
    working_since: Option<Instant>,
}

impl Readiness {
    pub fn state(&self) -> &State {
        &self.state
    }

    pub fn is_ready(&self) -> bool {
        self.state == State::Ready
    }

    pub fn has_worked_for(&self, now: Instant) -> Duration {
        self.working_since.map_or_default(|since| now - since)
    }

    /// Returns whether it has just become Ready, or failed in a new way.
    pub fn assess(&mut self, case: &Case<'_>, check: &Check, admission: &Admission) -> bool {
        let obstacle = validity(case, check)
            .or_else(|| watches(case))
            .or_else(|| self.finalizers(case))
            .or_else(|| denial(case.object, case.policy, admission));
        let state = obstacle.unwrap_or(State::Ready);
        self.working_since =
            matches!(state, State::Working(_)).then(|| self.working_since.unwrap_or(case.scene.now));
        mem::replace(&mut self.state, state) != self.state
            && matches!(self.state, State::Ready | State::Failed(..))
    }

    fn finalizers(&self, Case { scene, targets, policy, .. }: &Case<'_>) -> Option<State> {
        if policy.paused {
            return Some(State::Working("checking it against the cluster".to_owned()));
        }
        let kinds = policy.wanted_kinds();
        let is_protecting = !self.is_ready()
            && self.has_worked_for(scene.now) < PROTECTING_AWAITED
            && kinds.iter().any(|kind| targets.is_protecting(*kind));
        (is_protecting || !kinds.is_subset(&policy.guarded))
            .then(|| State::Working("adding finalizers".to_owned()))
    }
}

fn validity(case: &Case<'_>, check: &Check) -> Option<State> {
    if let Some(error) = check.failure(case.object) {
        let reason = if error.code() == Some(403) { Reason::Forbidden } else { Reason::Unavailable };
        return Some(State::Failed(reason, format!("spec: cannot be checked against the cluster: {error}")));
    }
    let Some(compiled) = check.current(case.object) else { return Some(State::Unchecked) };
    Some(match compiled.problems.iter().map(|problem| problem.reason).min()? {
        Reason::Reconciling => State::Working(summarise(&compiled.problems)),
        reason => State::Failed(reason, summarise(&compiled.problems)),
    })
}

fn watches(Case { scene, policy, .. }: &Case<'_>) -> Option<State> {
    let unsynced = scene.index.feeds_of(policy).filter(|feed| !feed.is_synced());
    let feed = unsynced.min_by_key(|feed| feed.health == Health::Listing)?;
    let resource = feed.reader.resource;
    let Health::Failed(failure) = &feed.health else {
        return Some(State::Working(format!("listing `{resource}`")));
    };
    let (reason, advice) = match failure.code {
        Some(403) => (Reason::Forbidden, "the operator needs `list` and `watch` on it"),
        _ => (Reason::Unavailable, "it is tried again every few seconds"),
    };
    Some(State::Failed(reason, format!("spec: cannot watch `{resource}`: {}; {advice}", failure.message)))
}

pub(super) fn denial(object: &ReferencePolicy, policy: &Policy, admission: &Admission) -> Option<State> {
    match denies(object).then(|| admission.denial(&policy.wanted_kinds()))? {
        Denial::Active => None,
        Denial::Pending => Some(State::Working("waiting for the admission policy to take effect".to_owned())),
        Denial::Missing(advice) => {
            let message = format!("spec.onDelete: deletes are held, not refused; {advice}");
            Some(State::Failed(Reason::AdmissionMissing, message))
        }
    }
}

/// The most pressing few.
pub(super) fn summarise(problems: &[Problem]) -> String {
    let shown = problems.iter().sorted_by_key(|problem| problem.reason).take(PROBLEMS_SHOWN);
    let more = problems.len().saturating_sub(PROBLEMS_SHOWN);
    let more = (more > 0).then(|| format!("`refguard check` shows {more} more"));
    shown.map(ToString::to_string).chain(more).join(". ")
}
