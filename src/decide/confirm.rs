//! The rule by which a confirmation turns a proposed release or deletion into a permitted one.
//!
//! A confirmation never changes the index, which only its watches may do. It finds where the
//! index differs from a consistent read, and vetoes whatever that difference touches.

use std::{
    collections::{BTreeMap, BTreeSet, HashMap, HashSet},
    time::{Duration, Instant},
};

use crate::{
    api::{Key, Resource, Span, Version},
    extract::{Hides, Record},
    index::Index,
};

/// How long a confirmation is good for.
pub const VALIDITY: Duration = Duration::from_secs(5);

/// A place where a referrer could be.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Need {
    pub resource: Resource,
    pub span: Span,
}

impl Need {
    pub fn all(resource: Resource) -> Self {
        Self { resource, span: Span::Cluster }
    }
}

/// What a verdict rests on.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Basis {
    /// The target, the rest of its cycle, and a namespace that puts it out of scope, as the index has them.
    pub versions: BTreeMap<Key, Version>,
    pub needs: BTreeSet<Need>,
    /// Any difference vetoes it, not only one that touches the target.
    pub strict: bool,
}

impl Basis {
    pub(super) fn of(key: &Key, record: &Record) -> Self {
        Self { versions: [(key.clone(), record.version.clone())].into(), ..Self::default() }
    }
}

/// The objects in a [`Need`], from a consistent list.
#[derive(Debug, Default)]
pub struct Listing {
    pub version: Version,
    pub objects: HashMap<Key, Version>,
}

/// Where the index is behind the cluster.
#[derive(Debug, Default)]
pub struct Findings {
    /// Objects that the index has wrong, and all that they name.
    unsettled: HashSet<Key>,
    /// Something that the index has not seen could name anything.
    blind: bool,
}

impl Findings {
    /// Compares a listing with the index. Each key returned must be fetched, and passed to [`Self::add`] if it exists.
    pub fn compare(index: &Index, need: &Need, listing: &Listing) -> (Self, Vec<Key>) {
        let Some(feed) = index.feed(need.resource) else {
            return (Self { blind: true, ..Self::default() }, Vec::new());
        };
        // Only a change made after the list may be ahead of it. Any other is from before an etcd restore.
        let is_later = |version: &Version| listing.version.is_before(version);
        let is_known = |key, listed: &Version| {
            feed.get(key).is_some_and(|it| it.version == *listed || is_later(&it.version))
        };
        let unseen =
            listing.objects.iter().filter(|(key, listed)| !is_known(key, listed)).map(|(key, _)| key.clone());
        let unseen: Vec<_> = unseen.collect();
        let gone = feed
            .within(&need.span)
            .filter(|(key, it)| !listing.objects.contains_key(key) && !is_later(&it.version));
        let gone = gone.map(|(key, _)| key);
        let blind = Resource::definitions().contains(&need.resource) && !unseen.is_empty();
        (
            Self { unsettled: gone.chain(&unseen).cloned().collect(), blind },
            if blind { Vec::new() } else { unseen },
        )
    }

    /// Takes in a referrer that the index has not seen, as the feed's reader reads it.
    pub fn add(&mut self, record: &Record) {
        self.unsettled.extend(record.edges.iter().map(|edge| edge.target.clone()));
        self.blind |= record.troubles.iter().any(|trouble| trouble.hides != Hides::Nothing);
    }

    pub fn merge(&mut self, other: Self) {
        self.unsettled.extend(other.unsettled);
        self.blind |= other.blind;
    }

    /// Whether the index was as good as the list.
    pub fn is_empty(&self) -> bool {
        !self.blind && self.unsettled.is_empty()
    }
}

#[derive(Debug)]
pub struct Confirmation {
    /// When the reads began, from which [`VALIDITY`] runs.
    pub began: Instant,
    /// What the reads found. They must all start after [`Self::begin`], and cover every need.
    pub findings: Findings,
    /// The verdicts that were waiting when it began. It serves no others.
    proposals: HashMap<Key, Basis>,
    epochs: Vec<(Resource, Option<u64>)>,
    renewed: HashMap<Key, Instant>,
}

impl Confirmation {
    pub fn begin(index: &Index, proposals: HashMap<Key, Basis>, now: Instant) -> Self {
        let needs = proposals.values().flat_map(|basis| &basis.needs);
        let resources: BTreeSet<_> = needs.map(|need| need.resource).collect();
        let epochs = resources.into_iter().map(|resource| (resource, epoch(index, resource))).collect();
        Self { began: now, findings: Findings::default(), proposals, epochs, renewed: HashMap::new() }
    }

    pub fn targets(&self) -> impl Iterator<Item = &Key> {
        self.proposals.keys()
    }

    pub fn has_expired(&self, now: Instant) -> bool {
        self.began + VALIDITY <= now
    }

    /// Where the reads always outlast [`VALIDITY`], nothing would ever be released. So for a target whose
    /// last two confirmations have expired before they were complete, it runs from the end of the second.
    pub fn renew(&mut self, target: &Key, completed: Instant) {
        self.renewed.insert(target.clone(), completed);
    }

    /// Whether a verdict that was reached just now, on this `basis`, may be acted on.
    pub fn permits(&self, index: &Index, target: &Key, basis: &Basis, now: Instant) -> bool {
        // A later version of the target may have been deleted after a referrer that we did not see.
        self.proposals.get(target) == Some(basis)
            && now < *self.renewed.get(target).unwrap_or(&self.began) + VALIDITY
            && self.epochs.iter().all(|(resource, then)| epoch(index, *resource) == *then)
            && !self.vetoes(target)
    }

    pub fn vetoes(&self, target: &Key) -> bool {
        let Findings { unsettled, blind } = &self.findings;
        self.proposals.get(target).is_none_or(|basis| {
            *blind
                || basis.strict && !unsettled.is_empty()
                || basis.versions.keys().any(|key| unsettled.contains(key))
        })
    }
}

/// A relist replaces the records that the reads were compared with.
fn epoch(index: &Index, resource: Resource) -> Option<u64> {
    index.feed(resource).map(|feed| feed.epoch)
}
