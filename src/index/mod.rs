//! What refguard believes about the cluster: keys, versions and edges, and never objects.
//!
//! ```text
//! policies ─► one Feed per resource ─► Record per object ─► Edge per reference
//!                                                  ▲                │
//!                                                  └───── Links ◄───┘  (by target)
//! ```
//!
//! Only watches change it, in their own order, and it reports which targets a change concerns.
//! It may lag by any amount, so it is enough to add a finalizer and never to remove one.

mod apply;
mod feed;
mod holders;
mod knots;
mod links;
mod policy;
mod suspects;
mod witness;

use std::{
    collections::{BTreeMap, BTreeSet, HashMap, HashSet},
    mem,
    sync::Arc,
};

pub use feed::{Failure, Feed, Health, Update};
pub use holders::{Holder, Link, holders};
use itertools::Itertools;
pub use policy::Policy;
pub use suspects::{Suspects, Suspicion};

use self::{links::Links, witness::Witness};
use crate::{
    api::{Key, Kind, Name, Resource, Span},
    compile::PlanId,
    extract::{Reader, Record},
};

#[derive(Debug)]
pub struct Index {
    /// Nothing in it is protected, so that refguard can always be removed.
    pub own_namespace: Name,
    policies: Vec<Policy>,
    /// Positions in `policies`, by each kind that they guard or name as a target.
    concerned: HashMap<Kind, Vec<usize>>,
    feeds: BTreeMap<Resource, Feed>,
    /// The one feed of each kind whose records stand for its targets.
    target_feeds: HashMap<Kind, Resource>,
    links: Links,
    witnesses: HashMap<PlanId, Witness>,
    /// Held targets that have been the first of a deadlocked cycle.
    openers: HashSet<Key>,
    last_epoch: u64,
    changes: Changes,
    /// Targets that have a new version and nothing else new. They are reported, and spared any search.
    rewritten: Vec<Key>,
}

#[derive(Debug, Default)]
pub struct Changes {
    /// Targets whose verdict may have changed.
    pub targets: Vec<Key>,
    /// Any target's verdict may have changed.
    pub everything: bool,
    /// Some edge, target or trouble has changed.
    pub any: bool,
    pub notes: Vec<Note>,
}

/// A transition that cannot be told from the state afterwards.
#[derive(Debug, PartialEq, Eq)]
pub enum Note {
    /// A live target lost a finalizer of ours.
    Unmarked(Key),
    /// A referrer began to name a target that is already Terminating.
    LateReference { target: Key, referrer: Key },
    /// A CRD or APIService has changed in this group or, if there is none, perhaps in any.
    Redefined(Option<String>),
}

impl Index {
    pub fn new(own_namespace: &str) -> Self {
        let mut index = Self {
            own_namespace: own_namespace.into(),
            policies: Vec::new(),
            concerned: HashMap::new(),
            feeds: BTreeMap::new(),
            target_feeds: HashMap::new(),
            links: Links::default(),
            witnesses: HashMap::new(),
            openers: HashSet::new(),
            last_epoch: 0,
            changes: Changes::default(),
            rewritten: Vec::new(),
        };
        index.arrange_feeds();
        index
    }

    /// Afterwards each feed with a new [`Feed::reader`] needs a new list.
    pub fn set_policies(&mut self, policies: Vec<Policy>) {
        if policies == self.policies {
            return;
        }
        self.policies = policies;
        self.concerned.clear();
        for (position, policy) in self.policies.iter().enumerate() {
            let planned = policy.target_resources().map(|resource| resource.kind);
            let kinds: BTreeSet<_> = planned.chain(&policy.guarded | &policy.named).collect();
            // A deleted policy never guards a kind again, so a hold of its own there would outlive every guard.
            for kind in kinds.into_iter().filter(|kind| !policy.draining || policy.guarded.contains(kind)) {
                self.concerned.entry(kind).or_default().push(position);
            }
        }
        self.arrange_feeds();
        self.changes.everything = true;
    }

    fn arrange_feeds(&mut self) {
        let supporting = self.policies.iter().flat_map(Policy::supporting_resources);
        let mut resources: BTreeSet<_> = supporting.chain(Resource::definitions()).collect();
        self.target_feeds.clear();
        // Any version will do for a target, so it shares the feed that its kind already has, if that is served.
        let served = (self.policies.iter().flat_map(Policy::supporting_resources))
            .chain(self.policies.iter().flat_map(Policy::target_resources))
            .filter(|resource| self.policies.iter().any(|policy| policy.served.contains(resource)))
            .unique_by(|resource| resource.kind)
            .collect_vec();
        for resource in self.policies.iter().flat_map(Policy::target_resources).unique_by(|it| it.kind) {
            let shared = served.iter().find(|known| known.kind == resource.kind).copied().unwrap_or(resource);
            resources.insert(shared);
            self.target_feeds.insert(resource.kind, shared);
        }
        for unused in self.feeds.keys().filter(|it| !resources.contains(it)).copied().collect::<Vec<_>>() {
            for (key, record) in
                self.feeds.remove(&unused).iter().flat_map(|feed| feed.within(&Span::Cluster))
            {
                self.links.remove(unused, key, record);
            }
        }
        for resource in resources {
            let plans = self.policies.iter().filter_map(|policy| policy.plan.as_ref());
            let reader = Reader::new(resource, plans, self.is_target_feed(resource));
            self.last_epoch += 1;
            match self.feeds.get_mut(&resource) {
                Some(feed) if feed.reader.reads_like(&reader) => {}
                Some(feed) => {
                    (feed.reader, feed.health, feed.epoch) =
                        (Arc::new(reader), Health::Listing, self.last_epoch);
                }
                None => drop(self.feeds.insert(resource, Feed::new(reader, self.last_epoch))),
            }
        }
    }

    /// Call this after changing the index and before deciding anything.
    pub fn take_changes(&mut self) -> Changes {
        self.find_witnesses();
        self.find_openers();
        self.changes.targets.append(&mut self.rewritten);
        self.changes.any |= self.changes.everything;
        mem::take(&mut self.changes)
    }

    pub fn policies(&self) -> &[Policy] {
        &self.policies
    }

    pub fn policies_for(&self, kind: Kind) -> impl Iterator<Item = &Policy> {
        self.concerned.get(&kind).into_iter().flatten().map(|position| &self.policies[*position])
    }

    pub fn is_guarded(&self, kind: Kind) -> bool {
        self.policies_for(kind).any(|policy| policy.guarded.contains(&kind))
    }

    /// Disjoint spans that have every object in them.
    pub fn occupied_spans(&self) -> Vec<Span> {
        self.feeds().flat_map(Feed::occupied).unique().cloned().map(Span::Namespace).collect()
    }

    pub fn feeds(&self) -> impl Iterator<Item = &Feed> {
        self.feeds.values()
    }

    pub fn feed(&self, resource: Resource) -> Option<&Feed> {
        self.feeds.get(&resource)
    }

    pub fn target_feed(&self, kind: Kind) -> Option<&Feed> {
        self.feed(*self.target_feeds.get(&kind)?)
    }

    /// The feeds that a policy's verdicts rest on.
    pub fn feeds_of<'a>(&'a self, policy: &'a Policy) -> impl Iterator<Item = &'a Feed> {
        let targets = policy.target_resources().filter_map(|resource| self.target_feed(resource.kind));
        policy.supporting_resources().filter_map(|resource| self.feed(resource)).chain(targets)
    }

    /// The version through which to write to a target, which need not be the one that is watched.
    pub fn writable(&self, kind: Kind) -> Option<Resource> {
        let known = self.policies_for(kind).flat_map(|policy| &policy.writable).find(|it| it.kind == kind);
        known.or_else(|| self.target_feeds.get(&kind)).copied()
    }

    pub fn is_target_feed(&self, resource: Resource) -> bool {
        self.target_feeds.get(&resource.kind) == Some(&resource)
    }

    pub fn target(&self, key: &Key) -> Option<&Record> {
        self.target_feed(key.kind)?.get(key)
    }

    /// The objects of every target kind.
    pub fn targets(&self, span: &Span) -> impl Iterator<Item = (&Key, &Record)> {
        let feeds = self.feeds().filter(|feed| self.is_target_feed(feed.reader.resource));
        feeds.flat_map(move |feed| feed.within(span))
    }
}

#[cfg(test)]
mod tests;
