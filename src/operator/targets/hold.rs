//! Tells people that a deletion is waiting, and for what: by events, and then by a label.

use std::time::{Duration, Instant};

use super::{
    Target,
    action::{Action, Step},
    wording,
};
use crate::{
    api::{Key, fingerprint},
    cluster::Error,
    decide::Verdict,
    extract::Record,
    operator::Scene,
};

const LABEL_AFTER: Duration = Duration::from_secs(2);
const RELABEL_AFTER: Duration = Duration::from_secs(5);
/// RBAC refuses a label on some kinds for good, and an object may have no room for an annotation.
const RELABEL_AFTER_REFUSAL: Duration = Duration::from_mins(10);
const WARN_AGAIN_AFTER: Duration = Duration::from_secs(30);

pub(super) struct Hold {
    is_announced: bool,
    label_at: Instant,
    warned: Option<Instant>,
}

impl Hold {
    pub fn new(record: &Record, now: Instant) -> Self {
        Self { is_announced: record.held_note.is_some(), label_at: now + LABEL_AFTER, warned: None }
    }

    pub fn is_announced(&self) -> bool {
        self.is_announced
    }

    pub fn step(&mut self, scene: &Scene<'_>, target: &Target<'_>, verdict: &Verdict) -> Step {
        let Target { subject, record } = target;
        // What it waits for is not known yet. The end of the sync brings it here again.
        if !scene.is_synced && (self.is_announced || *verdict != Verdict::Held) {
            return Step::Rest;
        }
        let waits_for = || wording::waits_for(scene.index, subject.key, record, verdict);
        if !self.is_announced && (*verdict == Verdict::Held || self.label_at <= scene.now) {
            self.is_announced = true;
            let note =
                format!("Its deletion waits for {}. See `{}`.", waits_for(), wording::why(subject.key));
            scene.context.events.normal(subject, "DeletionHeld", &note);
        }
        if scene.now < self.label_at {
            return Step::Wait(self.label_at);
        }
        let text = waits_for();
        if record.held_note != Some(fingerprint(&text)) {
            return Step::Act(Action::Label(Some(text)), None);
        }
        self.label_at = scene.now + RELABEL_AFTER;
        Step::Rest
    }

    pub fn labelled(&mut self, outcome: &Result<(), Error>, now: Instant, retry_after: Duration) {
        let pause = match outcome {
            Ok(()) => RELABEL_AFTER,
            Err(error) if error.code() == Some(403) || error.is_invalid() => RELABEL_AFTER_REFUSAL,
            Err(_) => retry_after,
        };
        self.label_at = now + pause;
    }

    pub fn referenced_late(&mut self, scene: &Scene<'_>, target: &Target<'_>, referrer: &Key) {
        if scene.authority.leads && self.warned.is_none_or(|at| at + WARN_AGAIN_AFTER <= scene.now) {
            self.warned = Some(scene.now);
            let note = format!(
                "It is now named by {}, but it was deleted and goes with its last referrer. \
                 `kubectl refguard undelete` replaces it with a live copy.",
                wording::referrer(referrer, target.subject.key)
            );
            scene.context.events.warning(&target.subject, "ReferencedWhileTerminating", &note);
        }
    }
}
