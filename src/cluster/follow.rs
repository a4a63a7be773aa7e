//! Keeps up with one resource: a list with a watch beside it, and on any irregularity a new list.
//!
//! kube's `watcher` does not fit. It skips an event that it cannot decode, hides bookmarks and
//! the list's version, which the fence needs, resumes from a version that an etcd restore has put
//! in the future, and is deaf for as long as a list takes.

use std::{collections::HashSet, convert::Infallible, mem, pin::pin, sync::Arc, time::Duration};

use futures::{Stream, TryStreamExt};
use tokio::{
    sync::mpsc,
    time::{Instant, sleep},
};

use super::{Cluster, Decode, Error, Freshness, Page, READ_DEADLINE, back_off};
use crate::{
    api::{Key, Span, Version},
    index::Update,
};

const FIRST_RETRY: Duration = Duration::from_millis(100);
const LONGEST_RETRY: Duration = Duration::from_secs(4);

struct Follower<D, M, W> {
    cluster: Cluster,
    decoder: Arc<D>,
    outbox: mpsc::Sender<M>,
    wrap: W,
    /// When the current list was complete.
    synced_at: Option<Instant>,
}

impl Cluster {
    /// Sends each update to `outbox`, wrapped, until that is closed. Only the first list can be
    /// other than current: after any irregularity, the API server's cache is in doubt too.
    pub async fn follow<D: Decode, M>(
        self,
        decoder: Arc<D>,
        mut freshness: Freshness,
        outbox: mpsc::Sender<M>,
        wrap: impl Fn(Update<D::Item>) -> M,
    ) {
        let resource = decoder.resource();
        let mut follower = Follower { cluster: self, decoder, outbox, wrap, synced_at: None };
        let mut failures = 0_u32;
        while !follower.outbox.is_closed() {
            let began = Instant::now();
            let Err(error) = follower.list_and_watch(freshness).await;
            let synced_at = follower.synced_at.take();
            // A watch may end for many harmless reasons. Only failing again is worth reporting.
            failures =
                if synced_at.is_some_and(|at| at.elapsed() > LONGEST_RETRY) { 0 } else { failures + 1 };
            let was_cached = mem::replace(&mut freshness, Freshness::Current) == Freshness::Cached;
            if failures == 0 || failures == 1 && (synced_at.is_some() || was_cached) {
                tracing::info!(%resource, %error, "listing again");
                follower.send(Update::Relist).await;
                continue;
            }
            if failures.is_power_of_two() {
                tracing::warn!(%resource, %error, "cannot watch");
            }
            follower.send(Update::Failed(error.into())).await;
            // A large kind that keeps failing must not be listed without pause.
            let listed_for = synced_at.unwrap_or_else(Instant::now) - began;
            sleep(back_off(failures, FIRST_RETRY, LONGEST_RETRY).max(listed_for.min(READ_DEADLINE))).await;
        }
    }
}

impl<D: Decode, M, W: Fn(Update<D::Item>) -> M> Follower<D, M, W> {
    async fn send(&mut self, update: Update<D::Item>) {
        // A closed outbox ends `follow`.
        self.outbox.send((self.wrap)(update)).await.ok();
    }

    /// All pages show the resource as it was at the first, so the watch can start there. New references
    /// are then protected during a long list, and its version cannot expire before the watch opens.
    async fn list_and_watch(&mut self, freshness: Freshness) -> Result<Infallible, Error> {
        let mut pages = pin!(self.cluster.list_as(freshness, &self.decoder, &Span::Cluster));
        let Page { version, objects } = pages.try_next().await?.ok_or(Error::Stopped)?;
        self.send(Update::Relist).await;
        self.send(Update::Page(objects)).await;
        let mut overtaken = HashSet::new();
        let Err(error) = self.watch_beside(&mut pages, &mut overtaken, version).await;
        // With no watch the feed cannot be trusted, but the other pages still show what to protect.
        while let Ok(Some(page)) = pages.try_next().await {
            self.send_page(page, &overtaken).await;
        }
        Err(error)
    }

    /// `overtaken` gathers the objects that the watch reports before the list is complete.
    async fn watch_beside(
        &mut self,
        pages: &mut (impl Stream<Item = Result<Page<D::Item>, Error>> + Unpin),
        overtaken: &mut HashSet<Key>,
        mut version: Version,
    ) -> Result<Infallible, Error> {
        let mut changes = pin!(self.cluster.watch(&self.decoder, version.clone()).await?);
        loop {
            tokio::select! {
                change = changes.try_next() => {
                    let (reached, update) = change?.ok_or(Error::Stopped)?;
                    version = reached;
                    overtaken.extend(update.key().cloned());
                    self.send(update).await;
                }
                page = pages.try_next() => {
                    let Some(page) = page? else { break };
                    self.send_page(page, overtaken).await;
                }
            }
        }
        *overtaken = HashSet::new();
        self.synced_at = Some(Instant::now());
        self.send(Update::Synced(version)).await;
        while let Some((_, update)) = changes.try_next().await? {
            self.send(update).await;
        }
        Err(Error::Stopped)
    }

    /// What the watch has said of an object is newer than any page.
    async fn send_page(&mut self, mut page: Page<D::Item>, overtaken: &HashSet<Key>) {
        page.objects.retain(|(key, _)| !overtaken.contains(key));
        self.send(Update::Page(page.objects)).await;
    }
}
