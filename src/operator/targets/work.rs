//! What is remembered of one target between verdicts, and what that makes of the next one.
//!
//! It is all pacing. Losing it costs at most a repeated wait or event.

use std::{
    mem,
    time::{Duration, Instant},
};

use k8s_openapi::jiff::SignedDuration;

use super::{
    Target,
    action::{Action, Lane, Step, Write},
    clearance::Clearance,
    fight::Fight,
    hold::Hold,
    recall::Recall,
};
use crate::{
    api::{Key, Name, Version},
    cluster::{Error, back_off},
    decide::{Verdict, decide},
    extract::Record,
    index::Index,
    operator::Scene,
};

/// The leader gets this long to add a finalizer before a standby does.
const STANDBY_DELAY: Duration = Duration::from_millis(500);
/// How long the watch gets to show a write before it is tried again.
const ECHO: Duration = Duration::from_secs(5);
const FIRST_RETRY: Duration = Duration::from_millis(100);
const LONGEST_RETRY: Duration = Duration::from_secs(8);

#[derive(Clone, Copy, Default, PartialEq)]
pub(super) enum Stage {
    #[default]
    Idle,
    Confirming,
    Queued(Lane),
    Writing,
}

#[derive(Default)]
pub(super) struct Work {
    pub stage: Stage,
    pub clearance: Clearance,
    failures: u32,
    uid: Box<str>,
    /// Since when a write of this lane has been due.
    due: Option<(Lane, Instant)>,
    /// This version is not written to again before then.
    pause: Option<(Version, Instant)>,
    /// The next loss of a finalizer is our own doing.
    is_releasing: bool,
    /// Of a release or deletion in flight.
    recall: Option<Recall>,
    fight: Option<Fight>,
    hold: Option<Hold>,
    /// The policy that will delete it, and when.
    doom: Option<(Name, Instant)>,
}

impl Work {
    /// Forgets an earlier object of the same name.
    pub fn meet(&mut self, record: &Record) -> &mut Self {
        if self.uid != record.uid {
            *self = Self { uid: record.uid.clone(), stage: self.stage, ..Self::default() };
        }
        self
    }

    /// Returns whether it was in another stage.
    pub fn enter(&mut self, stage: Stage) -> bool {
        mem::replace(&mut self.stage, stage) != stage
    }

    /// How many calls in a row have failed.
    pub fn failures(&self) -> u32 {
        self.failures
    }

    pub fn is_doomed(&self) -> bool {
        self.doom.is_some()
    }

    /// Whether it can be dropped, given that its step is to rest.
    pub fn is_blank(&self) -> bool {
        self.hold.is_none() && !self.is_releasing
    }

    pub fn step(&mut self, scene: &Scene<'_>, target: &Target<'_>, verdict: Verdict) -> Step {
        let step = self.answer(scene, target, verdict);
        match &step {
            Step::Act(action, _) => {
                if let Some(until) = self.paused_until(target.record).filter(|until| scene.now < *until) {
                    return Step::Wait(until);
                }
                self.due_since(action.lane(), scene.now);
            }
            Step::Wait(_) => {}
            Step::Rest => {
                (self.due, self.failures) = (None, 0);
                self.clearance.revoke();
                self.fight.take_if(|fight| fight.ends <= scene.now);
                return self.fight.as_ref().map_or(step, |fight| Step::Wait(fight.ends));
            }
        }
        step
    }

    fn answer(&mut self, scene: &Scene<'_>, target: &Target<'_>, verdict: Verdict) -> Step {
        if !matches!(verdict, Verdict::Leaked { .. }) || !scene.authority.leads {
            self.doom = None;
        }
        match verdict {
            Verdict::Protect(marks) => {
                Step::Act(Action::Protect(marks), None).not_before(self.protect_at(scene), scene.now)
            }
            _ if !scene.authority.leads => Step::Rest,
            Verdict::Release { keep, basis } => {
                let earliest = self.clearance.deferred_until().unwrap_or(scene.now);
                Step::Act(Action::Release(keep), Some(basis)).not_before(earliest, scene.now)
            }
            Verdict::Leaked { policy, after, basis } => {
                let earliest = self.delete_at(scene, target, &policy, after);
                Step::Act(Action::Delete(policy), Some(basis)).not_before(earliest, scene.now)
            }
            Verdict::Held | Verdict::Paused(_) if target.record.is_held() => {
                self.due.take_if(|(lane, _)| *lane != Lane::Label);
                self.hold
                    .get_or_insert_with(|| Hold::new(target.record, scene.now))
                    .step(scene, target, &verdict)
            }
            Verdict::Held | Verdict::Paused(_) | Verdict::Settled => {
                self.hold = None;
                if has_a_stale_label(scene, target) {
                    Step::Act(Action::Label(None), None)
                } else {
                    Step::Rest
                }
            }
        }
    }

    fn paused_until(&self, record: &Record) -> Option<Instant> {
        self.pause.as_ref().filter(|(version, _)| *version == record.version).map(|(_, until)| *until)
    }

    fn due_since(&mut self, lane: Lane, now: Instant) -> Instant {
        self.due.take_if(|(other, _)| *other != lane);
        self.due.get_or_insert((lane, now)).1
    }

    fn protect_at(&mut self, scene: &Scene<'_>) -> Instant {
        let due = self.due_since(Lane::Protect, scene.now);
        let earliest = self.fight.as_ref().map_or(due, |fight| due.max(fight.truce_until));
        if scene.authority.leads { earliest } else { earliest + STANDBY_DELAY }
    }

    /// Announces the deletion when its wait begins.
    fn delete_at(
        &mut self,
        scene: &Scene<'_>,
        target: &Target<'_>,
        policy: &Name,
        after: Duration,
    ) -> Instant {
        self.doom.take_if(|(announced_by, _)| announced_by != policy);
        let (_, at) = self.doom.get_or_insert_with(|| {
            let wait = SignedDuration::try_from(after).unwrap_or(SignedDuration::MAX);
            let note = format!(
                "Nothing refers to it. Policy {policy} will delete it in {wait:#}, unless something does."
            );
            scene.context.events.warning(&target.subject, "DeletionScheduled", &note);
            (policy.clone(), scene.now + after)
        });
        *at
    }

    /// Notes that a live target has lost a finalizer.
    pub fn unmarked(&mut self, scene: &Scene<'_>, Target { subject, .. }: &Target<'_>) {
        if !mem::take(&mut self.is_releasing)
            && matches!(decide(scene.index, subject.key), Verdict::Protect(_))
        {
            self.fight = Some(Fight::escalate(self.fight.as_ref(), scene, subject));
        }
    }

    pub fn referenced_late(&mut self, scene: &Scene<'_>, target: &Target<'_>, referrer: &Key) {
        if let Some(hold) = &mut self.hold {
            hold.referenced_late(scene, target, referrer);
        }
    }

    pub fn begin(&mut self, action: Action, Target { subject, record }: &Target<'_>, now: Instant) -> Write {
        self.stage = Stage::Writing;
        self.clearance.revoke();
        self.is_releasing |= matches!(action, Action::Release(_)) && !record.is_terminating();
        let recall = Recall::new(&action, record);
        self.recall = (action.lane() == Lane::Release).then(|| recall.clone());
        let was_announced = record.held_note.is_some() || self.hold.as_ref().is_some_and(Hold::is_announced);
        Write {
            due_since: self.due_since(action.lane(), now),
            ends_a_hold: was_announced && record.is_terminating(),
            action,
            resource: subject.resource,
            key: subject.key.clone(),
            record: (*record).clone(),
            recall,
        }
    }

    pub fn reconsider(&self, index: &Index, key: &Key) {
        if let Some(recall) = &self.recall {
            recall.reconsider(index, key);
        }
    }

    pub fn end(&mut self, Write { action, record, .. }: &Write, outcome: &Result<(), Error>, now: Instant) {
        (self.stage, self.recall) = (Stage::Idle, None);
        // It may have been stored all the same, so `is_releasing` stays.
        if *outcome == Err(Error::Recalled) {
            self.doom = None;
            return;
        }
        let delay = if outcome.is_ok() {
            (self.due, self.failures) = (None, 0);
            ECHO
        } else {
            self.is_releasing &= !matches!(action, Action::Release(_));
            self.fail()
        };
        if let (Action::Label(Some(_)), Some(hold)) = (action, &mut self.hold) {
            hold.labelled(outcome, now, delay);
            // A label that failed must not put off a release.
            if outcome.is_err() {
                return;
            }
        }
        self.pause(record, now + delay);
    }

    /// Counts a failure, and says how long to wait for it.
    pub fn fail(&mut self) -> Duration {
        self.failures = self.failures.saturating_add(1);
        back_off(self.failures, FIRST_RETRY, LONGEST_RETRY)
    }

    pub fn pause(&mut self, record: &Record, until: Instant) {
        self.pause = Some((record.version.clone(), until));
    }
}

/// Whether our label is still on an object that we have released and that others keep.
fn has_a_stale_label(scene: &Scene<'_>, Target { subject, record }: &Target<'_>) -> bool {
    record.held_note.is_some()
        && record.is_terminating()
        && !record.marks().any()
        && scene.index.is_guarded(subject.key.kind)
}
