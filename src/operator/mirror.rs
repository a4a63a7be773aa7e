//! A local copy of a few whole objects.

use std::{collections::BTreeMap, mem};

use crate::{
    api::{Name, Version},
    index::{Health, Update},
};

pub(super) struct Mirror<T> {
    /// All of them as of some moment, and never part of a list.
    pub objects: BTreeMap<Name, T>,
    pub health: Health,
    /// What replaces `objects` once the list that is under way is complete.
    listed: BTreeMap<Name, T>,
}

impl<T> Default for Mirror<T> {
    fn default() -> Self {
        Self { objects: BTreeMap::new(), health: Health::Listing, listed: BTreeMap::new() }
    }
}

impl<T: kube::Resource> Mirror<T> {
    pub fn is_synced(&self) -> bool {
        self.health == Health::Synced
    }

    pub fn apply(&mut self, update: Update<T>) {
        let followed = if self.is_synced() { &mut self.objects } else { &mut self.listed };
        match update {
            Update::Relist => {
                self.listed.clear();
                if self.is_synced() {
                    self.health = Health::Listing;
                }
            }
            Update::Page(objects) => {
                followed.extend(objects.into_iter().map(|(key, it)| (key.name.clone(), it)));
            }
            Update::Synced(_) => (self.objects, self.health) = (mem::take(&mut self.listed), Health::Synced),
            Update::Put(key, object) => keep_newer(followed, key.name.clone(), object),
            Update::Remove(key, _) => drop(followed.remove(&key.name)),
            Update::Listed | Update::Bookmark(_) => {}
            Update::Failed(failure) => self.health = Health::Failed(failure),
        }
    }

    /// Takes in the reply to a write.
    pub fn written(&mut self, name: Name, object: T) {
        keep_newer(&mut self.objects, name, object);
    }
}

/// The reply to a write and the watch may each be ahead of the other.
fn keep_newer<T: kube::Resource>(objects: &mut BTreeMap<Name, T>, name: Name, object: T) {
    if !objects.get(&name).is_some_and(|known| Version::of(known).has_reached(&Version::of(&object))) {
        objects.insert(name, object);
    }
}
