//! When a policy is checked against the cluster, and what it may do on the strength of that.

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use super::{Outcome, spawn};
use crate::{
    api::ReferencePolicy,
    cluster::Error,
    compile::{Compiled, Plan},
    index::Policy,
    operator::{Scene, retry::Retry},
};

const LONGEST_RETRY: Duration = Duration::from_secs(3);
/// A mistake is cured by an edit or by a CRD, and both are watched. This is for what is not.
const MISTAKE_RETRY: Duration = Duration::from_mins(5);
/// Discovery and OpenAPI follow a CRD a moment later.
const FOLLOW_UP: Duration = Duration::from_secs(2);
const SUSPICION_DELAY: Duration = Duration::from_millis(500);

#[derive(Default)]
pub(super) struct Check {
    /// The last result, and the generation that it is for.
    result: Option<(Option<i64>, Box<Compiled>)>,
    /// The last plan that had no problems.
    last_right: Option<Arc<Plan>>,
    /// Why the last attempt could not be made.
    error: Option<Error>,
    retry: Retry,
    due: Option<Instant>,
    follow_up: Option<Instant>,
    redefinitions: Redefinitions,
}

/// How often a policy's kinds have been redefined.
#[derive(Default)]
struct Redefinitions {
    so_far: u64,
    as_of_running_check: u64,
    as_of_result: u64,
}

impl Check {
    /// The result for the spec as it is now.
    pub fn current(&self, object: &ReferencePolicy) -> Option<&Compiled> {
        self.result
            .as_ref()
            .filter(|(generation, _)| *generation == object.metadata.generation)
            .map(|(_, it)| &**it)
    }

    /// Why there is no result for the spec and the cluster's kinds as they are now.
    pub fn failure(&self, object: &ReferencePolicy) -> Option<&Error> {
        self.error.as_ref().filter(|_| self.current(object).is_none() || self.is_outdated())
    }

    /// Whether a kind has been defined or removed since.
    pub fn is_outdated(&self) -> bool {
        self.redefinitions.so_far != self.redefinitions.as_of_result
    }

    pub fn has_finished(&self) -> bool {
        self.result.is_some() || self.error.is_some()
    }

    pub fn running_since(&self) -> Option<Instant> {
        self.retry.running_since()
    }

    pub fn view(&self, object: &ReferencePolicy) -> Policy {
        let Some((_, compiled)) = &self.result else { return Policy::unchecked(object) };
        let mut policy = Policy::checked(object, compiled, self.last_right.as_ref());
        // A kind that counted as empty for being absent may have just been installed.
        let may_have_grown =
            self.is_outdated() && policy.plan.as_ref().is_some_and(|plan| plan.lacks_referrer_kind);
        policy.paused |= self.current(object).is_none() || may_have_grown;
        policy.ready &= self.failure(object).is_none();
        policy
    }

    fn is_untried(&self, object: &ReferencePolicy) -> bool {
        self.current(object).is_none() && self.error.is_none()
    }

    pub fn is_due(&self, object: &ReferencePolicy, now: Instant) -> bool {
        if self.is_untried(object) {
            return self.running_since().is_none();
        }
        let is_time = [self.due, self.follow_up].into_iter().flatten().any(|due| due <= now);
        (is_time || self.is_outdated()) && self.retry.may_begin(now)
    }

    pub fn begin(&mut self, scene: &Scene<'_>, object: &ReferencePolicy) {
        // An edit does not inherit the back-off of the spec before it.
        if self.is_untried(object) {
            self.retry.hurry();
        }
        self.retry.begin(scene.now);
        self.due = None;
        self.follow_up.take_if(|due| *due <= scene.now);
        self.redefinitions.as_of_running_check = self.redefinitions.so_far;
        let policy = object.clone();
        spawn(scene.context, object, |context| async move {
            let compiled = context.cluster.check(&policy).await.map(Box::new);
            Outcome::Checked { generation: policy.metadata.generation, compiled }
        });
    }

    pub fn finish(&mut self, generation: Option<i64>, outcome: Result<Box<Compiled>, Error>) {
        let now = Instant::now();
        self.error = outcome.as_ref().err().cloned();
        let problems = outcome.as_ref().map(|compiled| &compiled.problems);
        let is_right = problems.is_ok_and(Vec::is_empty);
        if problems.map_or(true, |all| all.iter().any(|problem| problem.reason.is_transient())) {
            self.retry.back_off(LONGEST_RETRY);
            self.due = Some(now);
        } else {
            self.retry.succeed();
            self.due = self.due.or((!is_right).then(|| now + MISTAKE_RETRY));
        }
        if let Ok(compiled) = outcome {
            if is_right {
                self.last_right = Some(Arc::clone(&compiled.plan));
            }
            self.redefinitions.as_of_result = self.redefinitions.as_of_running_check;
            self.result = Some((generation, compiled));
        }
    }

    pub fn suspect(&mut self) {
        let soon = Instant::now() + SUSPICION_DELAY;
        self.due = Some(self.due.map_or(soon, |due| due.min(soon)));
    }

    pub fn redefined(&mut self, just_now: bool) {
        self.redefinitions.so_far += 1;
        self.retry.hurry();
        if just_now {
            self.follow_up = Some(Instant::now() + FOLLOW_UP);
        }
    }
}
