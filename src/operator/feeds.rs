//! Runs one list-and-watch task for each feed of the index.

use std::{
    collections::HashMap,
    sync::Arc,
    time::{Duration, Instant},
};

use tokio::{sync::watch, task::AbortHandle};

use super::{Context, Message};
use crate::{
    api::{Resource, Version},
    cluster::Freshness,
    extract::Reader,
    index::{Index, Update},
};

/// Tells a task's messages from those that an earlier task for the same resource left behind.
#[derive(Clone, Copy, PartialEq)]
pub(super) struct Id {
    pub resource: Resource,
    serial: u64,
}

#[derive(Default)]
pub(super) struct Feeds {
    tasks: HashMap<Resource, Task>,
    /// Tasks whose reader has been replaced. Each goes on reporting references until its successor's
    /// first page, so that one policy's edit is no gap in another's protection.
    relieved: HashMap<Resource, Task>,
    last_serial: u64,
}

struct Task {
    id: Id,
    reader: Arc<Reader>,
    handle: AbortHandle,
    /// The version that the index has applied.
    progress: watch::Sender<Version>,
    heard: Instant,
}

impl Drop for Task {
    fn drop(&mut self) {
        self.handle.abort();
    }
}

impl Feeds {
    /// Must follow each change of the index's policies, before any further update is applied.
    pub fn relieve_outdated(&mut self, index: &Index) {
        let is_current = |resource, task: &Task| {
            index.feed(resource).is_some_and(|feed| Arc::ptr_eq(&feed.reader, &task.reader))
        };
        for (resource, task) in self.tasks.extract_if(|resource, task| !is_current(*resource, task)) {
            self.relieved.entry(resource).or_insert(task);
        }
        self.relieved.retain(|resource, _| index.feed(*resource).is_some());
    }

    pub fn start_missing(&mut self, context: &Context, index: &Index) {
        for feed in index.feeds() {
            let resource = feed.reader.resource;
            self.tasks.entry(resource).or_insert_with(|| {
                self.last_serial += 1;
                // The index may lag, since every release is confirmed. But it should not go back in time.
                let freshness = if feed.is_new() { Freshness::Cached } else { Freshness::Current };
                let id = Id { resource, serial: self.last_serial };
                Task {
                    id,
                    reader: Arc::clone(&feed.reader),
                    handle: context
                        .follow(Arc::clone(&feed.reader), freshness, move |update| Message::Feed(id, update)),
                    progress: watch::Sender::default(),
                    heard: Instant::now(),
                }
            });
        }
    }

    /// Distrusts a feed until a new task has listed it.
    pub fn restart(&mut self, index: &mut Index, resource: Resource) {
        tracing::warn!(%resource, "the API server is behind what was watched; listing again");
        self.tasks.remove(&resource);
        index.apply(resource, Update::Relist);
    }

    pub fn apply(&mut self, index: &mut Index, id: Id, update: Update) {
        if self.relieved.get(&id.resource).is_some_and(|task| task.id == id) {
            // The feed stays unsynced, and the successor's list replaces this record like any other.
            if matches!(update, Update::Put(..)) {
                index.apply(id.resource, update);
            }
            return;
        }
        let Some(task) = self.tasks.get_mut(&id.resource).filter(|task| task.id == id) else { return };
        if matches!(update, Update::Page(_)) && self.relieved.remove(&id.resource).is_some() {
            // What the relieved task has reported so far is not part of this list.
            index.apply(id.resource, Update::Relist);
        }
        index.apply(id.resource, update);
        if let Some(feed) = index.feed(id.resource).filter(|feed| feed.is_synced()) {
            task.heard = Instant::now();
            task.progress.send_replace(feed.applied.clone());
        }
    }

    pub fn progress(&self, resource: Resource) -> Option<watch::Receiver<Version>> {
        self.tasks.get(&resource).map(|task| task.progress.subscribe())
    }

    pub fn silence(&self, resource: Resource) -> Duration {
        self.tasks.get(&resource).map_or_default(|task| task.heard.elapsed())
    }
}
