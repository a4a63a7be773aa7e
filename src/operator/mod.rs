//! `refguard run`.
//!
//! One loop owns the index and all other state. Tasks do the waiting, and report back to it in
//! [`Message`]s. After each batch of those, every part compares what is with what should be.
//!
//! ```text
//! policies ─► index ◄─ feeds           admission, roles: follow the policies
//!     ▲         │ changed targets      lease, term: who may do more than add finalizers
//!  status    targets ─► probe ─► write ─► events
//! ```

mod admission;
mod context;
mod events;
mod feeds;
mod http;
mod lease;
mod metrics;
mod mirror;
mod policies;
mod probe;
mod retry;
mod roles;
mod scene;
mod start;
mod targets;
mod term;

use std::{
    mem,
    time::{Duration, Instant},
};

pub use start::{Options, run};
use tokio::sync::mpsc;

use self::{
    admission::Admission,
    context::Context,
    feeds::Feeds,
    policies::Policies,
    roles::Roles,
    scene::{Scene, Shared},
    targets::Targets,
    term::Term,
};
use crate::{
    api::Resource,
    index::{Index, Note, Update},
};

/// How often timers other than those of targets are looked at.
const TICK: Duration = Duration::from_millis(100);
const BATCH: usize = 64;

#[derive(derive_more::From)]
enum Message {
    Feed(feeds::Id, Update),
    /// The index is ahead of the cluster for this resource.
    Rewound(Resource),
    #[from]
    Targets(targets::Message),
    #[from]
    Policies(policies::Message),
    #[from]
    Admission(admission::Message),
    #[from]
    Roles(roles::Message),
    /// This replica holds the Lease until then, or does not.
    Lease(Option<Instant>),
    Ask(Box<dyn FnOnce(&Operator) + Send>),
}

struct Operator {
    shared: Shared,
    policies: Policies,
    targets: Targets,
    admission: Admission,
    roles: Roles,
    led: bool,
    /// When to look at everything but targets again.
    next_tend: Instant,
}

impl Operator {
    fn new(context: Context, own_namespace: &str, term: Term) -> Self {
        Self {
            policies: Policies::start(&context),
            targets: Targets::default(),
            admission: Admission::start(&context),
            roles: Roles::start(&context),
            shared: Shared { context, index: Index::new(own_namespace), feeds: Feeds::default(), term },
            led: false,
            next_tend: Instant::now(),
        }
    }

    fn scene(&self) -> Scene<'_> {
        self.shared.scene(&self.policies)
    }

    async fn work(mut self, mut inbox: mpsc::Receiver<Message>) {
        let mut batch = Vec::new();
        loop {
            if self.next_tend <= Instant::now() {
                self.tend();
            }
            self.targets.advance(&self.shared.scene(&self.policies));
            let wake = self.targets.next_wake().map_or(self.next_tend, |wake| wake.min(self.next_tend));
            if self.targets.is_reviewing() && inbox.is_empty() {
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
        if !message.is_routine() {
            self.next_tend = Instant::now();
        }
        let Self { shared, policies, targets, .. } = self;
        match message {
            Message::Feed(id, update) => {
                if matches!(&update, Update::Failed(failure) if matches!(failure.code, Some(403 | 404))) {
                    policies.suspect(id.resource.kind);
                }
                shared.feeds.apply(&mut shared.index, id, update);
            }
            Message::Rewound(resource) => shared.feeds.restart(&mut shared.index, resource),
            Message::Targets(message) => {
                if let Some(kind) = message.forbidden_kind() {
                    policies.suspect(kind);
                }
                targets.handle(&shared.scene(policies), message);
            }
            Message::Policies(message) => {
                if message.is_a_passed_check() {
                    self.roles.retry_now();
                }
                policies.handle(&shared.scene(policies), targets, message);
                self.publish_policies();
            }
            Message::Admission(message) => self.admission.handle(message),
            Message::Roles(message) => self.roles.handle(message),
            Message::Lease(until) => shared.term.extend(until),
            Message::Ask(question) => question(self),
        }
        self.follow_index();
    }

    fn publish_policies(&mut self) {
        self.shared.index.set_policies(self.policies.views(&self.admission));
        self.shared.feeds.relieve_outdated(&self.shared.index);
    }

    /// Runs after each message, so that no state of a target goes unnoticed, however brief.
    fn follow_index(&mut self) {
        let mut changes = self.shared.index.take_changes();
        for note in &changes.notes {
            if let Note::Redefined(group) = note {
                self.policies.redefined(group.as_deref());
                self.publish_policies();
                changes.everything |= self.shared.index.take_changes().everything;
            }
        }
        if changes.any {
            self.policies.index_changed();
        }
        if changes.everything || !changes.targets.is_empty() {
            self.targets.follow(&self.shared.scene(&self.policies), changes);
        }
    }

    fn tend(&mut self) {
        let scene = self.shared.scene(&self.policies);
        self.next_tend = scene.now + TICK;
        let leads = scene.authority.leads;
        if leads != mem::replace(&mut self.led, leads) {
            tracing::info!(leads, "role changed");
            self.targets.review_all(&scene);
        }
        if self.targets.take_blocked() || self.shared.term.is_held(scene.now) && !leads {
            self.policies.verify(&scene);
        }
        self.admission.tend(&scene, &self.policies);
        self.publish_policies();
        self.follow_index();

        let scene = self.shared.scene(&self.policies);
        self.policies.tend(&scene, &self.targets, &self.admission);
        self.roles.tend(&scene, &self.policies);
        // Policies that arrive together then cost each kind one list.
        if !self.policies.expects_more(scene.now) {
            self.shared.feeds.start_missing(&self.shared.context, &self.shared.index);
        }
    }
}

impl Message {
    /// Whether it can matter to targets alone. These are nearly all messages.
    fn is_routine(&self) -> bool {
        match self {
            Self::Feed(_, update) => !matches!(update, Update::Synced(_) | Update::Failed(_)),
            other => matches!(other, Self::Targets(_) | Self::Ask(_)),
        }
    }
}
