//! Gets each release and deletion confirmed, in batches.

use std::{collections::HashMap, mem, sync::Arc, time::Instant};

use super::{
    Message, Targets,
    batches::{Needs, Turn},
    work::Stage,
};
use crate::{
    api::Key,
    cluster::Error,
    decide::{Basis, Confirmation, decide},
    operator::{Scene, probe},
};

/// Where one target stands with its confirmation.
#[derive(Default)]
pub(super) struct Clearance {
    confirmation: Option<Arc<Confirmation>>,
    /// Its last confirmation had expired by the time that it was complete.
    was_too_slow: bool,
    deferred_until: Option<Instant>,
}

impl Clearance {
    /// A basis with no needs rests on the target's own version, which the write's preconditions check.
    pub fn permits(&self, scene: &Scene<'_>, key: &Key, basis: &Basis) -> bool {
        basis.needs.is_empty()
            || self.confirmation.as_ref().is_some_and(|it| it.permits(scene.index, key, basis, scene.now))
    }

    pub fn revoke(&mut self) {
        self.confirmation = None;
    }

    /// Its release gives way to the rest of a burst until then.
    pub fn deferred_until(&self) -> Option<Instant> {
        self.deferred_until
    }
}

impl Targets {
    pub(super) fn begin_confirmation(&mut self, scene: &Scene<'_>, needs: Needs, keys: Vec<Key>) {
        let mut proposals = HashMap::new();
        for key in keys {
            let Some(work) = self.work.get_mut(&key).filter(|work| work.stage == Stage::Confirming) else {
                continue;
            };
            if let Some(basis) = decide(scene.index, &key).basis().filter(|basis| basis.needs == *needs) {
                proposals.insert(key, basis.clone());
            } else {
                work.stage = Stage::Idle;
                self.visit(scene, &key);
            }
        }
        if proposals.is_empty() {
            return self.end_batch(scene, &needs, Vec::new());
        }
        let mut confirmation = Box::new(Confirmation::begin(scene.index, proposals, scene.now));
        let reads = probe::all(scene, &needs);
        scene.context.spawn(|_| async move {
            let outcome = reads.await.map(|findings| confirmation.findings = findings);
            Message::Confirmed(needs, confirmation, outcome)
        });
    }

    pub(super) fn end_confirmation(
        &mut self,
        scene: &Scene<'_>,
        needs: &Needs,
        mut confirmation: Confirmation,
        outcome: &Result<(), Error>,
    ) {
        let is_too_slow = outcome.is_ok() && confirmation.has_expired(scene.now);
        let (mut cleared, mut refused) = (Vec::new(), Vec::new());
        for key in confirmation.targets().cloned().collect::<Vec<_>>() {
            let Some(work) = self.work.get_mut(&key).filter(|work| work.stage == Stage::Confirming) else {
                continue;
            };
            work.stage = Stage::Idle;
            if mem::replace(&mut work.clearance.was_too_slow, is_too_slow) && is_too_slow {
                confirmation.renew(&key, scene.now);
            }
            if outcome.is_ok() && !confirmation.vetoes(&key) { &mut cleared } else { &mut refused }.push(key);
        }
        let confirmation = Arc::new(confirmation);
        for key in &cleared {
            if let Some(work) = self.work.get_mut(key) {
                work.clearance.confirmation = Some(Arc::clone(&confirmation));
            }
        }
        self.try_again_later(scene, &refused, outcome.as_ref().err());
        self.end_batch(scene, needs, cleared);
    }

    /// All come back at the same moment, and so share the next confirmation too.
    fn try_again_later(&mut self, scene: &Scene<'_>, keys: &[Key], error: Option<&Error>) {
        let mut retry_at = None;
        for key in keys {
            if let Some((work, record)) = self.work.get_mut(key).zip(scene.index.target(key)) {
                let delay = work.fail();
                work.pause(record, *retry_at.get_or_insert(scene.now + delay));
                if let Some(error) = error {
                    self.faults.note(key, work.failures(), "confirm that nothing uses", error);
                }
            }
            self.visit(scene, key);
        }
    }

    fn end_batch(&mut self, scene: &Scene<'_>, needs: &Needs, cleared: Vec<Key>) {
        let is_fenced = needs.iter().any(|need| probe::is_fenced(scene.index, need));
        let Turn { keys, deferred_until } = self.batches.finish(needs, is_fenced, cleared, scene.now);
        for key in keys {
            if let Some(work) = self.work.get_mut(&key) {
                work.clearance.deferred_until = deferred_until;
            }
            self.visit(scene, &key);
        }
    }
}
