//! The consistent reads of a confirmation: finds where the index is behind the cluster.

use std::{
    collections::{BTreeSet, HashSet},
    pin::pin,
    sync::Arc,
    time::Duration,
};

use futures::{StreamExt, TryStreamExt, future::try_join_all, stream};
use tokio::{sync::watch, time::sleep};

use super::{Context, Message, Scene};
use crate::{
    api::{Key, Version},
    cluster::Error,
    decide::{Findings, Need},
    extract::Reader,
    index::Index,
};

/// Up to this many objects, a list costs about what a fence does.
const FENCE_ABOVE: usize = 50;
/// How long a watch gets to reach a fence: a tenth of what the list would take.
const PATIENCE_PER_OBJECT: Duration = Duration::from_micros(5);
const LONGEST_PATIENCE: Duration = Duration::from_millis(250);
/// Past this many unseen objects, one full list is cheaper than fetching each.
const FETCH_UP_TO: usize = 50;
const CONCURRENT_FETCHES: usize = 4;

/// Reads every need, starting when it is first polled.
pub(super) fn all(
    scene: &Scene<'_>,
    needs: &BTreeSet<Need>,
) -> impl Future<Output = Result<Findings, Error>> + Send + use<> {
    let probes: Option<Vec<_>> = needs.iter().map(|need| Probe::new(scene, need)).collect();
    async move {
        let probes = probes.ok_or(Error::Stopped)?;
        let mut all = Findings::default();
        for findings in try_join_all(probes.into_iter().map(Probe::run)).await? {
            all.merge(findings);
        }
        Ok(all)
    }
}

pub(super) fn is_fenced(index: &Index, need: &Need) -> bool {
    index.feed(need.resource).is_some_and(|feed| feed.count(&need.span) > FENCE_ABOVE)
}

struct Probe {
    context: Context,
    need: Need,
    reader: Arc<Reader>,
    size: usize,
    /// What the index had applied before anything was asked.
    applied: Version,
    progress: watch::Receiver<Version>,
}

impl Probe {
    fn new(scene: &Scene<'_>, need: &Need) -> Option<Self> {
        let feed = scene.index.feed(need.resource)?;
        Some(Self {
            context: scene.context.clone(),
            need: need.clone(),
            reader: Arc::clone(&feed.reader),
            size: feed.count(&need.span),
            applied: feed.applied.clone(),
            progress: scene.feeds.progress(need.resource)?,
        })
    }

    async fn run(self) -> Result<Findings, Error> {
        let outcome = if self.size > FENCE_ABOVE { self.by_fence().await } else { self.by_list().await };
        self.context.metrics.count_confirmation(outcome.as_ref().map_or("failed", |(method, _)| method));
        outcome.map(|(_, findings)| findings)
    }

    /// An index that has applied the cluster's current version is as good as a list. A write to any
    /// other kind also advances that version, so the watch may never reach it: then the list decides.
    async fn by_fence(&self) -> Result<(&'static str, Findings), Error> {
        let fence = self.context.cluster.fence(self.need.resource).await?;
        self.refuse_if_rewound(&fence).await?;
        let patience = PATIENCE_PER_OBJECT.saturating_mul(self.size.try_into().unwrap_or(u32::MAX));
        let mut progress = self.progress.clone();
        let reached = async { progress.wait_for(|applied| applied.has_reached(&fence)).await.is_ok() };
        let listed = async {
            sleep(patience.min(LONGEST_PATIENCE)).await;
            self.by_list().await
        };
        tokio::select! {
            biased;
            true = reached => Ok(("fence", Findings::default())),
            outcome = listed => outcome,
        }
    }

    async fn by_list(&self) -> Result<(&'static str, Findings), Error> {
        let (need, listing) = (self.need.clone(), self.context.cluster.listing(&self.need).await?);
        self.refuse_if_rewound(&listing.version).await?;
        let compared =
            self.context.ask(move |operator| Findings::compare(&operator.shared.index, &need, &listing));
        let (mut findings, unseen) = compared.await.ok_or(Error::Stopped)?;
        if unseen.len() > FETCH_UP_TO {
            let unseen: HashSet<_> = unseen.into_iter().collect();
            let mut pages = pin!(self.context.cluster.list(&self.reader, &self.need.span));
            while let Some(page) = pages.try_next().await? {
                page.objects
                    .iter()
                    .filter(|(key, _)| unseen.contains(key))
                    .for_each(|(_, it)| findings.add(it));
            }
        } else {
            let fetch = |key: Key| async move { self.context.cluster.fetch(&self.reader, &key).await };
            let mut records = stream::iter(unseen).map(fetch).buffer_unordered(CONCURRENT_FETCHES);
            while let Some(record) = records.try_next().await? {
                record.inspect(|record| findings.add(record));
            }
        }
        Ok(("list", findings))
    }

    /// After an etcd restore the index holds a history that never happened, and its watch waits in the future.
    async fn refuse_if_rewound(&self, current: &Version) -> Result<(), Error> {
        if !current.is_before(&self.applied) {
            return Ok(());
        }
        self.context.outbox.send(Message::Rewound(self.need.resource)).await.ok();
        Err(Error::Rewound)
    }
}
