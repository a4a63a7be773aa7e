//! `refguard run`.
//!
//! One loop owns the index and all other state. Tasks do the waiting, and report back to it in
//! [`Message`]s. After each batch of those, every part compares what is with what should be.
//!
//! ```text
//! policies ─► index ◄─ feeds           admission, roles: follow the policies
//!     ▲         │ changed targets      lease: who may do more than add finalizers
//!  status    targets ─► confirm ─► write ─► events
//! ```

mod admission;
mod confirm;
mod context;
mod events;
mod feeds;
mod http;
mod lease;
mod metrics;
mod mirror;
mod policies;
mod retry;
mod roles;
mod start;
mod targets;

use std::time::{Duration, Instant};

pub use start::{Options, run};
use tokio::sync::mpsc;

use self::{
    admission::Admission,
    context::{Context, Scene},
    feeds::Feeds,
    lease::{Authority, Term},
    policies::Policies,
    roles::Roles,
    targets::Targets,
};
use crate::{
    api::Resource,
    index::{Health, Index, Note, Update},
};

/// How often timers other than those of targets are looked at.
const TICK: Duration = Duration::from_millis(100);
const BATCH: usize = 64;

enum Message {
    Feed(feeds::Id, Update),
    /// The index is ahead of the cluster for this resource.
    Rewound(Resource),
    Targets(targets::Message),
    Policies(policies::Message),
    Admission(admission::Message),
    Roles(roles::Message),
    /// This replica holds the Lease until then, or does not.
    Lease(Option<Instant>),
    Ask(Box<dyn FnOnce(&Operator) + Send>),
}

struct Operator {
    context: Context,
    index: Index,
    feeds: Feeds,
    policies: Policies,
    targets: Targets,
    admission: Admission,
    roles: Roles,
    term: Term,
    led: bool,
    /// When to look at everything but targets again.
    next_tend: Instant,
}

/// A [`Scene`] that borrows only the parts which nothing else changes meanwhile.
macro_rules! scene {
    ($operator:ident) => {
        &Scene {
            context: &$operator.context,
            index: &$operator.index,
            feeds: &$operator.feeds,
            authority: $operator.authority(Instant::now()),
            is_synced: $operator.is_synced(),
            now: Instant::now(),
        }
    };
}

impl Operator {
    fn new(context: Context, own_namespace: &str, term: Term) -> Self {
        Self {
            index: Index::new(own_namespace),
            feeds: Feeds::default(),
            policies: Policies::start(&context),
            targets: Targets::default(),
            admission: Admission::start(&context),
            roles: Roles::start(&context),
            context,
            term,
            led: false,
            next_tend: Instant::now(),
        }
    }

    async fn work(mut self, mut inbox: mpsc::Receiver<Message>) {
        let mut batch = Vec::new();
        loop {
            if self.next_tend <= Instant::now() {
                self.tend();
            }
            self.targets.advance(scene!(self));
            let wake = self.targets.next_wake().map_or(self.next_tend, |wake| wake.min(self.next_tend));
            if self.targets.is_sweeping() && inbox.is_empty() {
                tokio::task::yield_now().await;
            } else {
                tokio::time::timeout_at(wake.into(), inbox.recv_many(&mut batch, BATCH)).await.ok();
            }
            for message in batch.drain(..) {
                self.handle(message);
            }
        }
    }

    fn handle(&mut self, message: Message) {
        if !matches!(message, Message::Feed(..) | Message::Targets(_) | Message::Ask(_)) {
            self.next_tend = Instant::now();
        }
        match message {
            Message::Feed(id, update) => self.apply(id, update),
            Message::Rewound(resource) => self.feeds.restart(&mut self.index, resource),
            Message::Targets(message) => {
                if let Some(refused) = self.targets.handle(scene!(self), message) {
                    self.policies.suspect(refused);
                }
            }
            Message::Policies(message) => {
                if self.policies.handle(scene!(self), &self.targets, message) {
                    self.roles.retry_now();
                }
                self.publish_policies();
            }
            Message::Admission(message) => self.admission.handle(message),
            Message::Roles(message) => self.roles.handle(message),
            Message::Lease(until) => self.term.extend(until),
            Message::Ask(question) => question(self),
        }
        self.follow_index();
    }

    fn apply(&mut self, id: feeds::Id, update: Update) {
        if let Update::Failed(failure) = &update
            && matches!(failure.code, Some(403 | 404))
        {
            self.policies.suspect(id.resource.kind);
        }
        if matches!(update, Update::Synced(_) | Update::Failed(_)) {
            self.next_tend = Instant::now();
        }
        self.feeds.apply(&mut self.index, id, update);
    }

    fn publish_policies(&mut self) {
        self.index.set_policies(self.policies.views(&self.admission));
        self.feeds.relieve_outdated(&self.index);
    }

    /// Runs after each message, so that no state of a target goes unnoticed, however brief.
    fn follow_index(&mut self) {
        let mut changes = self.index.take_changes();
        for note in &changes.notes {
            if let Note::Redefined(group) = note {
                self.policies.redefined(group.as_deref());
                self.publish_policies();
                changes.everything |= self.index.take_changes().everything;
            }
        }
        if changes.any {
            self.policies.index_changed();
        }
        if changes.everything || !changes.targets.is_empty() {
            self.targets.follow(scene!(self), changes);
        }
    }

    fn tend(&mut self) {
        let now = Instant::now();
        self.next_tend = now + TICK;
        let leads = self.authority(now).leads;
        if leads != std::mem::replace(&mut self.led, leads) {
            tracing::info!(leads, "role changed");
            self.targets.sweep(scene!(self));
        }
        if self.targets.take_blocked() || self.term.is_held(now) && !leads {
            self.policies.verify(&self.context);
        }
        self.admission.tend(scene!(self), &self.policies);
        self.publish_policies();
        self.follow_index();
        self.policies.tend(scene!(self), &self.targets, &self.admission);
        self.roles.tend(scene!(self), &self.policies);
        // Policies that arrive together then cost each kind one list.
        if !self.policies.expects_more(now) {
            self.feeds.start_missing(&self.context, &self.index);
        }
    }

    fn authority(&self, now: Instant) -> Authority {
        self.term.authority(self.policies.verified_at(), now)
    }

    /// Each policy has been looked at, and each watch has caught up or has failed.
    fn is_synced(&self) -> bool {
        self.policies.are_known() && self.index.feeds().all(|feed| feed.health != Health::Listing)
    }
}
