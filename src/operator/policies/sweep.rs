//! Decides what a policy's `guardedKinds` should be. A kind enters before its first finalizer is
//! written, and leaves only once a consistent read agrees that none is left for this policy.

use std::{
    collections::BTreeSet,
    time::{Duration, Instant},
};

use super::{Case, Check, Outcome, spawn};
use crate::{
    api::{Kind, ReferencePolicy},
    cluster::Error,
    decide::{Findings, Need, Owed, swept},
    index::Policy,
    operator::{probe, retry::Retry, term::POLICIES_TRUSTED_FOR},
};

const LONGEST_RETRY: Duration = Duration::from_secs(3);

#[derive(Default)]
pub(super) struct Sweep {
    /// The generation that all of this is for.
    generation: Option<i64>,
    /// When the index is next asked, if any kind is leaving.
    look_at: Option<Instant>,
    retry: Retry,
    swept: BTreeSet<Kind>,
    owed: Option<Owed>,
}

impl Sweep {
    /// A swept kind is given up at once, before status says so, so that nothing new is owed there.
    pub fn narrow(&self, object: &ReferencePolicy, policy: &mut Policy) {
        if self.generation == object.metadata.generation {
            policy.guarded.retain(|kind| !self.swept.contains(kind));
        }
    }

    /// What a kind that should leave is waiting for.
    pub fn owed(&self) -> Option<&Owed> {
        self.owed.as_ref()
    }

    pub fn tend(&mut self, case: &Case<'_>, check: &Check) {
        let Case { scene, object, policy, .. } = case;
        // A paused policy does not know what it wants. A deleted one wants nothing.
        let compiled =
            check.current(object).filter(|_| scene.authority.leads && (!policy.paused || policy.draining));
        let leaving = compiled.map_or_default(|_| &object.guarded_kinds() - &policy.wanted_kinds());
        if std::mem::replace(&mut self.generation, object.metadata.generation) != object.metadata.generation
            || leaving.is_empty()
        {
            (self.look_at, self.owed) = (None, None);
            self.swept.clear();
        }
        self.swept.retain(|kind| leaving.contains(kind));
        let Some(compiled) = compiled.filter(|_| !leaving.is_empty()) else { return };
        // A standby may go on protecting for a moment, by the policy as it was.
        let grace = if scene.authority.is_shared { 2 * POLICIES_TRUSTED_FOR } else { Duration::ZERO };
        if scene.now < *self.look_at.get_or_insert(scene.now + grace) {
            return;
        }
        self.owed = None;
        for kind in &leaving - &self.swept {
            if !compiled.guardable.contains_key(&kind) && !check.is_outdated() {
                // The cluster no longer has the kind, and so no object of it.
                self.swept.insert(kind);
                continue;
            }
            match swept(scene.index, policy, kind) {
                Ok(needs) if is_quiet(case, kind) && self.retry.begin(scene.now) => {
                    let reads = probe::all(scene, &needs);
                    spawn(scene.context, object, |_| async move {
                        Outcome::Swept { kind, needs, findings: reads.await }
                    });
                }
                Ok(_) => {}
                Err(owed) => drop(self.owed.get_or_insert(owed)),
            }
        }
        // Asking takes time in proportion to the kind's objects.
        self.look_at = Some(Instant::now() + scene.now.elapsed() * 50);
    }

    pub fn finish(
        &mut self,
        case: &Case<'_>,
        kind: Kind,
        needs: &BTreeSet<Need>,
        findings: &Result<Findings, Error>,
    ) {
        let still_swept = swept(case.scene.index, case.policy, kind).is_ok_and(|now| now == *needs);
        if findings.as_ref().is_ok_and(Findings::is_empty) && still_swept && is_quiet(case, kind) {
            self.swept.insert(kind);
            self.retry.succeed();
        } else {
            self.retry.back_off(LONGEST_RETRY);
        }
    }
}

/// A write in flight could land after the kind's last policy has stopped watching it.
fn is_quiet(Case { scene, targets, .. }: &Case<'_>, kind: Kind) -> bool {
    !targets.is_writing(kind)
        || scene.index.policies_for(kind).any(|other| other.wanted_kinds().contains(&kind))
}
