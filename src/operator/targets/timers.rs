//! When to look at a target again, even if nothing about it changes.

use std::{
    collections::{BTreeSet, HashMap},
    time::Instant,
};

use crate::api::Key;

/// At most one for each target.
#[derive(Default)]
pub(super) struct Timers {
    by_key: HashMap<Key, Instant>,
    in_order: BTreeSet<(Instant, Key)>,
}

impl Timers {
    pub fn set(&mut self, key: &Key, at: Instant) {
        self.clear(key);
        self.by_key.insert(key.clone(), at);
        self.in_order.insert((at, key.clone()));
    }

    pub fn clear(&mut self, key: &Key) {
        if let Some((key, at)) = self.by_key.remove_entry(key) {
            self.in_order.remove(&(at, key));
        }
    }

    pub fn next(&self) -> Option<Instant> {
        self.in_order.first().map(|(at, _)| *at)
    }

    pub fn pop_due(&mut self, now: Instant) -> Option<Key> {
        let (_, key) = self.in_order.first().filter(|(at, _)| *at <= now)?.clone();
        self.clear(&key);
        Some(key)
    }
}
