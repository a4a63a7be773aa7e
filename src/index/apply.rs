//! How a watch's updates change the index, and which targets each one concerns.

use super::{Feed, Health, Index, Note, Suspicion, Update};
use crate::{
    api::{Key, Resource, Span},
    extract::{Edge, Hides, Record, Trouble},
};

impl Index {
    /// From a feed's last `Relist` on, the records must come from its current reader.
    pub fn apply(&mut self, resource: Resource, update: Update) {
        let Some(feed) = self.feeds.get_mut(&resource) else { return };
        let was_synced = feed.is_synced();
        match update {
            Update::Relist => {
                self.last_epoch += 1;
                feed.epoch = self.last_epoch;
                if was_synced {
                    feed.health = Health::Listing;
                }
                self.changes.everything |= was_synced;
            }
            Update::Failed(failure) => {
                self.changes.everything |= !matches!(feed.health, Health::Failed(_));
                feed.health = Health::Failed(failure);
            }
            Update::Page(objects) => {
                for (key, record) in objects {
                    self.replace(resource, &key, Some(record), false);
                }
            }
            Update::Synced(version) => {
                (feed.health, feed.applied) = (Health::Synced, version);
                self.drop_unseen(resource);
                self.changes.everything = true;
                if Resource::definitions().contains(&resource) {
                    self.changes.notes.push(Note::Redefined(None));
                }
            }
            Update::Listed => self.drop_unseen(resource),
            Update::Put(key, record) => {
                feed.applied = record.version.clone();
                self.replace(resource, &key, Some(record), true);
            }
            Update::Remove(key, version) => {
                feed.applied = version;
                self.replace(resource, &key, None, true);
            }
            Update::Bookmark(version) => feed.applied = version,
        }
    }

    fn drop_unseen(&mut self, resource: Resource) {
        for key in self.feed(resource).map_or_default(Feed::unseen) {
            self.replace(resource, &key, None, false);
        }
    }

    /// `news` tells a change that has just happened from one that a list has found.
    fn replace(&mut self, resource: Resource, key: &Key, mut new: Option<Record>, news: bool) {
        let old = self.feed(resource).and_then(|feed| feed.get(key)).cloned();
        let same_object = old.as_ref().zip(new.as_mut()).filter(|(old, new)| old.uid == new.uid);
        if let Some((old, new)) = same_object {
            remember_edges(old, new);
        }
        self.follow_referrer(resource, key, old.as_ref(), new.as_ref(), news);
        self.follow_troubles(resource, key, old.as_ref(), new.as_ref());
        if self.is_target_feed(resource) {
            self.follow_target(key, old.as_ref(), new.as_ref());
        }
        if resource == Resource::namespaces()
            && old.as_ref().map(|it| &it.scopes) != new.as_ref().map(|it| &it.scopes)
        {
            self.concern(&Span::Namespace(key.name.clone()));
        }
        if news && Resource::definitions().contains(&resource) {
            // A CRD is named `plural.group`, and an APIService `version.group`.
            let group = key.name.split_once('.').map(|(_, group)| group.to_owned());
            self.changes.notes.push(Note::Redefined(group));
        }
        if let Some(feed) = self.feeds.get_mut(&resource) {
            feed.set(key, new);
        }
    }

    fn follow_referrer(
        &mut self,
        resource: Resource,
        key: &Key,
        old: Option<&Record>,
        new: Option<&Record>,
        news: bool,
    ) {
        let [before, after] = [old, new].map(|record| record.map_or(&[][..], |record| &record.edges));
        let [stood, stands] =
            [old, new].map(|record| record.map(|it| (it.counts(), it.only_waits(), &it.uid)));
        if before != after || stood != stands {
            if let Some(old) = old {
                self.links.remove(resource, key, old);
            }
            if let Some(new) = new {
                self.links.add(resource, key, new);
            }
            self.changes.any |= !before.is_empty() || !after.is_empty();
            self.changes.targets.extend(before.iter().chain(after).map(|edge| edge.target.clone()));
        }
        if news && before != after {
            let is_new =
                |edge: &&Edge| before.binary_search_by(|known| known.target.cmp(&edge.target)).is_err();
            for edge in after.iter().filter(|edge| !edge.ignored && edge.target != *key).filter(is_new) {
                let note = Note::LateReference { target: edge.target.clone(), referrer: key.clone() };
                let is_late = self.target(&edge.target).is_some_and(|it| it.is_held() && edge.means(it));
                if is_late && self.changes.notes.last() != Some(&note) {
                    self.changes.notes.push(note);
                }
            }
        }
    }

    /// A trouble casts doubt on targets that no edge leads to.
    fn follow_troubles(&mut self, resource: Resource, key: &Key, old: Option<&Record>, new: Option<&Record>) {
        let (before, after) = (Suspicion::of(old), Suspicion::of(new));
        for suspicion in before.symmetric_difference(&after) {
            let Some(feed) = self.feeds.get_mut(&resource) else { return };
            feed.suspects.set(*suspicion, key, after.contains(suspicion));
            self.changes.any = true;
            // Any trouble stops the deletion of leaks. The end of a list concerns everything anyway.
            if !feed.is_synced() || suspicion.hides == Hides::Nothing && self.witnesses.is_empty() {
                continue;
            }
            // An object casts no doubt on itself, so it takes two others to leave each target as it was.
            let tips =
                |span| feed.suspects.within(*suspicion, span).filter(|other| *other != key).nth(1).is_none();
            let nearby = Span::around(key);
            if tips(&Span::Cluster) {
                self.changes.everything = true;
            } else if tips(&nearby) {
                self.concern(&nearby);
            }
        }
    }

    fn concern(&mut self, span: &Span) {
        let inside: Vec<_> = self.targets(span).map(|(key, _)| key.clone()).collect();
        self.changes.any |= !inside.is_empty();
        self.changes.targets.extend(inside);
    }

    fn follow_target(&mut self, key: &Key, old: Option<&Record>, new: Option<&Record>) {
        let [was, is] = [old, new].map(|record| {
            record.map(|it| (&it.uid, it.marks(), it.deletion, it.only_waits(), it.skip, &it.scopes))
        });
        if was == is {
            return self.rewritten.push(key.clone());
        }
        self.changes.targets.push(key.clone());
        self.changes.any = true;
        if !new.is_some_and(Record::only_waits) {
            self.openers.remove(key);
        }
        let same_object = old.zip(new).filter(|(old, new)| old.uid == new.uid);
        if same_object.is_some_and(|(old, new)| !new.is_terminating() && !new.marks().covers(old.marks())) {
            self.changes.notes.push(Note::Unmarked(key.clone()));
        }
    }
}

/// An object that can no longer be read whole keeps the references that it had when it last could.
fn remember_edges(old: &Record, new: &mut Record) {
    if new.troubles.is_empty() {
        return;
    }
    let troubles =
        |troubles: &[Trouble], edge: &Edge| troubles.iter().any(|trouble| trouble.plan == edge.plan);
    let last_good = old.edges.iter().filter(|edge| edge.remembered || !troubles(&old.troubles, edge));
    let kept = last_good.filter(|edge| troubles(&new.troubles, edge));
    let mut edges: Vec<_> = kept.map(|edge| Edge { remembered: true, ..edge.clone() }).collect();
    edges.extend_from_slice(&new.edges);
    edges.sort_unstable();
    new.edges = edges.into();
}
