//! Carries out verdicts.
//!
//! ```text
//! changed ─► decide ─┬─────────────────────────┬─► queue ─► decide again ─► write
//!                    └─► batch ─► confirmation ┘
//! ```
//!
//! Queues hold only keys. What to do is decided anew at the last moment, in [`Targets::next_action`].

mod action;
mod batches;
mod clearance;
mod faults;
mod fight;
mod hold;
mod queue;
mod recall;
mod timers;
mod wording;
mod work;

use std::{
    collections::{HashMap, HashSet},
    mem,
    time::Instant,
};

use self::{
    action::{Action, Lane, Step, Write},
    batches::{Batches, Needs},
    faults::Faults,
    queue::Queue,
    timers::Timers,
    work::{Stage, Work},
};
use super::{Scene, TICK, events::Subject};
use crate::{
    api::{Key, Kind, Span},
    cluster::Error,
    decide::{Confirmation, Verdict, decide},
    extract::Record,
    index::{Changes, Index, Note},
};

/// Targets looked at in one turn of the loop, while all are under review.
const REVIEW_STEP: usize = 500;
/// With more releases waiting, a new confirmation would expire before its turn.
const MAX_CONFIRMED: usize = 1000;

pub(super) enum Message {
    Confirmed(Needs, Box<Confirmation>, Result<(), Error>),
    Written(Box<Write>, Result<(), Error>),
}

impl Message {
    /// The target kind concerned, if the API server refused for lack of a right that its policies need.
    pub fn forbidden_kind(&self) -> Option<Kind> {
        let (key, outcome) = match self {
            Self::Confirmed(_, confirmation, outcome) => (confirmation.targets().next()?, outcome),
            Self::Written(write, _) if write.action.lane() == Lane::Label => return None,
            Self::Written(write, outcome) => (&write.key, outcome),
        };
        outcome.as_ref().is_err_and(|error| error.code() == Some(403)).then_some(key.kind)
    }
}

pub(super) struct Targets {
    /// Only for targets that have something going on.
    work: HashMap<Key, Work>,
    timers: Timers,
    unreviewed: Vec<Key>,
    /// Those being written to that may open a cycle. Their verdicts also change with its other members.
    openers: HashSet<Key>,
    batches: Batches,
    /// By [`Lane`].
    queues: [Queue; 3],
    faults: Faults,
    /// A finalizer is due, and this replica may not add it until it has verified its policies.
    is_blocked: bool,
}

impl Default for Targets {
    fn default() -> Self {
        Self {
            work: HashMap::new(),
            timers: Timers::default(),
            unreviewed: Vec::new(),
            openers: HashSet::new(),
            batches: Batches::default(),
            queues: Lane::ALL.map(|lane| Queue::new(lane.width())),
            faults: Faults::default(),
            is_blocked: false,
        }
    }
}

/// One target, as the index has it.
struct Target<'a> {
    subject: Subject<'a>,
    record: &'a Record,
}

impl<'a> Target<'a> {
    fn find(index: &'a Index, key: &'a Key) -> Option<Self> {
        let record = index.target(key)?;
        Some(Self { subject: Subject { resource: index.writable(key.kind)?, key, uid: &record.uid }, record })
    }
}

impl Targets {
    pub fn follow(&mut self, scene: &Scene<'_>, changes: Changes) {
        // A strip decides when the finalizer goes back, so it comes first. A late reference needs the hold.
        for note in &changes.notes {
            if let Note::Unmarked(key) = note
                && let Some(target) = Target::find(scene.index, key)
            {
                self.work.entry(key.clone()).or_default().meet(target.record).unmarked(scene, &target);
            }
        }
        for key in &changes.targets {
            self.visit(scene, key);
        }
        if changes.any {
            self.openers.clone().iter().for_each(|key| self.visit(scene, key));
        }
        for note in changes.notes {
            if let Note::LateReference { target: key, referrer } = note
                && let Some((work, target)) = self.work.get_mut(&key).zip(Target::find(scene.index, &key))
            {
                work.referenced_late(scene, &target, &referrer);
            }
        }
        if changes.everything {
            self.review_all(scene);
        }
    }

    /// Looks at every target again, a few at a time.
    pub fn review_all(&mut self, scene: &Scene<'_>) {
        // A doubt must restart the wait for a deletion, even if it passes before the review gets there.
        let urgent =
            self.work.iter().filter(|(key, work)| work.is_doomed() || scene.index.target(key).is_none());
        for key in urgent.map(|(key, _)| key.clone()).collect::<Vec<_>>() {
            self.visit(scene, &key);
        }
        self.unreviewed = scene.index.targets(&Span::Cluster).map(|(key, _)| key.clone()).collect();
    }

    /// Starts whatever is due and has room.
    pub fn advance(&mut self, scene: &Scene<'_>) {
        for key in self.unreviewed.split_off(self.unreviewed.len().saturating_sub(REVIEW_STEP)) {
            self.visit(scene, &key);
        }
        while let Some(key) = self.timers.pop_due(scene.now) {
            self.visit(scene, &key);
        }
        for lane in Lane::ALL {
            while let Some(key) = self.queue(lane).pop() {
                self.dispatch(scene, lane, &key);
            }
        }
        while self.queue(Lane::Release).waiting() < MAX_CONFIRMED
            && let Some((needs, keys)) = self.batches.pop(scene.now)
        {
            self.begin_confirmation(scene, needs, keys);
        }
        let is_idle = self.batches.is_idle()
            && self.queue(Lane::Protect).is_idle()
            && self.queue(Lane::Release).is_idle();
        scene.context.events.set_busy(!is_idle);
    }

    pub fn handle(&mut self, scene: &Scene<'_>, message: Message) {
        match message {
            Message::Confirmed(needs, confirmation, outcome) => {
                self.end_confirmation(scene, &needs, *confirmation, &outcome);
            }
            Message::Written(write, outcome) => self.written(scene, &write, &outcome),
        }
    }

    fn visit(&mut self, scene: &Scene<'_>, key: &Key) {
        if let Some(action) = self.next_action(scene, key)
            && self.work.get_mut(key).is_some_and(|work| work.enter(Stage::Queued(action.lane())))
        {
            self.queue(action.lane()).push(key.clone());
        }
    }

    /// The write that may be made right now, if any. Otherwise arranges what has to come first.
    ///
    /// Every write to a target comes from here, and no release or deletion gets past without its confirmation.
    fn next_action(&mut self, scene: &Scene<'_>, key: &Key) -> Option<Action> {
        let known = self.work.get(key);
        if let Some(work) = known.filter(|work| work.stage == Stage::Writing) {
            work.reconsider(scene.index, key);
            return None;
        }
        let Some(target) = Target::find(scene.index, key) else {
            self.forget(key);
            return None;
        };
        let verdict = decide(scene.index, key);
        if known.is_none() && verdict == Verdict::Settled && target.record.held_note.is_none() {
            return None;
        }
        let work = self.work.entry(key.clone()).or_default().meet(target.record);
        match work.step(scene, &target, verdict) {
            Step::Act(Action::Protect(_), _) if !scene.authority.may_protect => {
                self.is_blocked = true;
                self.set_aside(key, Some(scene.now + TICK));
            }
            Step::Act(_, Some(basis)) if !work.clearance.permits(scene, key, &basis) => {
                if work.enter(Stage::Confirming) {
                    self.batches.push(basis.needs, key.clone());
                }
            }
            Step::Act(action, _) => return Some(action),
            Step::Wait(until) => self.set_aside(key, Some(until)),
            Step::Rest if work.is_blank() => self.forget(key),
            Step::Rest => self.set_aside(key, None),
        }
        None
    }

    fn set_aside(&mut self, key: &Key, until: Option<Instant>) {
        let Some(work) = self.work.get_mut(key) else { return };
        work.stage = Stage::Idle;
        if work.failures() == 0 {
            self.faults.clear(key);
        }
        match until {
            Some(until) => self.timers.set(key, until),
            None => self.timers.clear(key),
        }
    }

    fn forget(&mut self, key: &Key) {
        self.work.remove(key);
        self.timers.clear(key);
        self.faults.clear(key);
    }

    /// Begins the write whose turn it is, or gives the turn back.
    fn dispatch(&mut self, scene: &Scene<'_>, lane: Lane, key: &Key) {
        let Some(write) = self.prepare(scene, lane, key) else { return self.queue(lane).finish(key) };
        self.timers.clear(key);
        if scene.index.may_open_a_cycle(key) {
            self.openers.insert(key.clone());
        }
        scene.context.spawn(|context| async move {
            let outcome = write.perform(&context).await;
            Message::Written(Box::new(write), outcome)
        });
    }

    fn prepare(&mut self, scene: &Scene<'_>, lane: Lane, key: &Key) -> Option<Write> {
        // Nothing takes a key out of a queue, so this turn may be left over from an earlier verdict.
        self.work.get(key).filter(|work| work.stage == Stage::Queued(lane))?;
        let action = self.next_action(scene, key)?;
        if action.lane() != lane {
            self.visit(scene, key);
            return None;
        }
        Some(self.work.get_mut(key)?.begin(action, &Target::find(scene.index, key)?, scene.now))
    }

    fn written(&mut self, scene: &Scene<'_>, write: &Write, outcome: &Result<(), Error>) {
        let Write { action, key, .. } = write;
        self.queue(action.lane()).finish(key);
        self.openers.remove(key);
        let Some(work) = self.work.get_mut(key) else { return };
        work.end(write, outcome, scene.now);
        if let Err(error) = outcome
            && action.lane() != Lane::Label
            && error.code() != Some(409)
            && *error != Error::Recalled
        {
            self.faults.note(key, work.failures(), action.verb(), error);
        }
        self.visit(scene, key);
    }

    fn queue(&mut self, lane: Lane) -> &mut Queue {
        &mut self.queues[lane as usize]
    }

    pub fn next_wake(&self) -> Option<Instant> {
        self.timers.next()
    }

    pub fn is_reviewing(&self) -> bool {
        !self.unreviewed.is_empty()
    }

    pub fn take_blocked(&mut self) -> bool {
        mem::take(&mut self.is_blocked)
    }

    /// Whether finalizers may still be on their way to this kind.
    pub fn is_protecting(&self, kind: Kind) -> bool {
        self.is_reviewing() || self.queues[Lane::Protect as usize].has(kind)
    }

    pub fn is_writing(&self, kind: Kind) -> bool {
        self.queues.iter().any(|queue| queue.has(kind))
    }

    pub fn faults(&self) -> &Faults {
        &self.faults
    }

    pub fn depths(&self) -> [(&'static str, usize); 4] {
        let [protect, release, label] = self.queues.each_ref().map(Queue::waiting);
        [("protect", protect), ("confirm", self.batches.waiting()), ("release", release), ("label", label)]
    }
}
