//! The records of one resource, and how far they can be trusted.

use std::{collections::HashMap, sync::Arc};

use super::Suspects;
use crate::{
    api::{Key, Name, Span, Version},
    extract::{Reader, Record},
};

/// What a list and the watch beside it deliver. No page has an object that the watch has already reported.
#[derive(Debug)]
pub enum Update<T = Record> {
    /// Events may have been missed, so a new list begins.
    Relist,
    Page(Vec<(Key, T)>),
    /// The list is complete, and the watch has got this far.
    Synced(Version),
    /// The list is complete, and has no watch to keep it true.
    Listed,
    Put(Key, T),
    Remove(Key, Version),
    Bookmark(Version),
    Failed(Failure),
}

impl<T> Update<T> {
    /// The one object that it is about.
    pub fn key(&self) -> Option<&Key> {
        if let Self::Put(key, _) | Self::Remove(key, _) = self { Some(key) } else { None }
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Failure {
    /// The HTTP status, if there was one.
    pub code: Option<u16>,
    pub message: String,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Health {
    Listing,
    Synced,
    /// It stays so through later attempts, until one succeeds.
    Failed(Failure),
}

#[derive(Debug)]
pub struct Feed {
    pub reader: Arc<Reader>,
    pub health: Health,
    /// Changes with each relist, and is never used twice in one index.
    pub epoch: u64,
    /// While it is synced, every change up to this version has been applied.
    pub applied: Version,
    pub suspects: Suspects,
    /// By namespace, each with the epoch in which it was last seen.
    objects: HashMap<Name, HashMap<Key, (u64, Box<Record>)>>,
}

impl Feed {
    pub(super) fn new(reader: Reader, epoch: u64) -> Self {
        Self {
            reader: Arc::new(reader),
            health: Health::Listing,
            epoch,
            applied: Version::default(),
            suspects: Suspects::default(),
            objects: HashMap::new(),
        }
    }

    pub fn is_synced(&self) -> bool {
        self.health == Health::Synced
    }

    pub fn is_empty(&self) -> bool {
        self.objects.is_empty()
    }

    /// Whether it has yet to learn anything.
    pub fn is_new(&self) -> bool {
        self.is_empty() && self.applied == Version::default()
    }

    pub fn get(&self, key: &Key) -> Option<&Record> {
        self.objects.get(&key.namespace)?.get(key).map(|(_, record)| &**record)
    }

    pub fn within<'a>(&'a self, span: &Span) -> impl Iterator<Item = (&'a Key, &'a Record)> + use<'a> {
        self.namespaces(span).flatten().map(|(key, (_, record))| (key, &**record))
    }

    pub fn count(&self, span: &Span) -> usize {
        self.namespaces(span).map(HashMap::len).sum()
    }

    /// The namespaces that have objects. Cluster-scoped ones are in the empty name.
    pub(super) fn occupied(&self) -> impl Iterator<Item = &Name> {
        self.objects.keys()
    }

    fn namespaces<'a>(
        &'a self,
        span: &Span,
    ) -> impl Iterator<Item = &'a HashMap<Key, (u64, Box<Record>)>> + use<'a> {
        let (all, one) = match span {
            Span::Cluster => (Some(self.objects.values()), None),
            Span::Namespace(namespace) => (None, self.objects.get(namespace)),
        };
        all.into_iter().flatten().chain(one)
    }

    /// The objects that the current list has not shown.
    pub(super) fn unseen(&self) -> Vec<Key> {
        let unseen = self.objects.values().flatten().filter(|(_, (seen, _))| *seen != self.epoch);
        unseen.map(|(key, _)| key.clone()).collect()
    }

    pub(super) fn set(&mut self, key: &Key, record: Option<Record>) {
        let namespace = self.objects.entry(key.namespace.clone()).or_default();
        match record {
            Some(record) => namespace.insert(key.clone(), (self.epoch, Box::new(record))),
            None => namespace.remove(key),
        };
        if namespace.is_empty() {
            self.objects.remove(&key.namespace);
        }
    }
}
