//! Keeps up with one resource: a list with a watch beside it, and on any irregularity a new list.
//!
//! kube's `watcher` does not fit. It skips an event that it cannot decode, hides bookmarks and
//! the list's version, which the fence needs, resumes from a version that an etcd restore has put
//! in the future, and is deaf for as long as a list takes.

use std::{collections::HashSet, mem, pin::pin, sync::Arc, time::Duration};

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
    async fn list_and_watch(&mut self, freshness: Freshness) -> Result<!, Error> {
        let mut pages = pin!(self.cluster.list_as(freshness, &self.decoder, &Span::Cluster));
        let Page { version, objects } = pages.try_next().await?.ok_or(Error::Stopped)?;
        self.send(Update::Relist).await;
        self.send(Update::Page(objects)).await;
        let mut rest = Listing { pages, overtaken: HashSet::new(), has_failed: false };
        let Err(error) = self.watch_beside(&mut rest, version).await;
        // With no watch the feed cannot be trusted, but the list still shows what to protect and what to forget.
        while let Ok(Some(objects)) = rest.next().await {
            self.send(Update::Page(objects)).await;
        }
        if self.synced_at.is_none() && !rest.has_failed {
            self.send(Update::Listed).await;
        }
        Err(error)
    }

    async fn watch_beside(
        &mut self,
        listing: &mut Listing<impl Stream<Item = Result<Page<D::Item>, Error>> + Unpin>,
        mut version: Version,
    ) -> Result<!, Error> {
        let mut changes = pin!(self.cluster.watch(&self.decoder, version.clone()).await?);
        loop {
            tokio::select! {
                change = changes.try_next() => {
                    let (reached, update) = change?.ok_or(Error::Stopped)?;
                    version = reached;
                    listing.overtaken.extend(update.key().cloned());
                    self.send(update).await;
                }
                objects = listing.next() => {
                    let Some(objects) = objects? else { break };
                    self.send(Update::Page(objects)).await;
                }
            }
        }
        listing.overtaken = HashSet::new();
        self.synced_at = Some(Instant::now());
        self.send(Update::Synced(version)).await;
        while let Some((_, update)) = changes.try_next().await? {
            self.send(update).await;
        }
        Err(Error::Stopped)
    }
}

/// The pages of a list that a watch runs beside.
struct Listing<S> {
    pages: S,
    /// The objects that the watch has reported. What it said of them is newer than any page.
    overtaken: HashSet<Key>,
    has_failed: bool,
}

impl<T, S: Stream<Item = Result<Page<T>, Error>> + Unpin> Listing<S> {
    async fn next(&mut self) -> Result<Option<Vec<(Key, T)>>, Error> {
        let page = self.pages.try_next().await.inspect_err(|_| self.has_failed = true)?;
        let Some(Page { mut objects, .. }) = page else { return Ok(None) };
        objects.retain(|(key, _)| !self.overtaken.contains(key));
        Ok(Some(objects))
    }
}
