//! The operator's index, filled once from lists with the user's own rights.
//!
//! Only the spans that a question needs are read, so each question has a `read_` method that must
//! come before it. A resource that could not be read is a failed feed, which [`crate::decide`]
//! doubts as it does in the operator.

use std::collections::{BTreeMap, BTreeSet, HashSet};

use anyhow::Context;
use clap::Args;
use futures::{StreamExt, stream};
use itertools::Itertools;

use super::{CONCURRENT_CALLS, cannot_list, existing, policies, within};
use crate::{
    api::{DEFAULT_HOME, Key, Kind, Reason, ReferencePolicy, Resource, Span, Version},
    cli::output::{printable, progress},
    cluster::{Cluster, Error},
    compile::{Catalog, Compiled, Problem, compile},
    decide::{Need, concerned, may_need},
    extract::{Reader, Record},
    index::{Holder, Index, Policy, Update},
};

/// Beyond this many namespaces, one list of the whole cluster is faster.
const FEW_NAMESPACES: usize = 16;

#[derive(Args)]
pub struct Home {
    /// The operator's namespace, in which nothing is protected
    #[arg(long, value_name = "NAME", default_value = DEFAULT_HOME)]
    own_namespace: String,
}

impl Default for Home {
    fn default() -> Self {
        Self { own_namespace: DEFAULT_HOME.to_owned() }
    }
}

pub struct View {
    pub catalog: Catalog,
    pub index: Index,
    /// In the order of the index's policies.
    pub compiled: Vec<(ReferencePolicy, Compiled)>,
    cluster: Cluster,
    asked: BTreeSet<Need>,
    failed: BTreeMap<Resource, Error>,
}

impl View {
    pub async fn open(cluster: &Cluster, home: &Home) -> anyhow::Result<Self> {
        Self::under(cluster, home, policies(cluster).await?).await
    }

    pub async fn under(
        cluster: &Cluster,
        home: &Home,
        policies: Vec<ReferencePolicy>,
    ) -> anyhow::Result<Self> {
        let kinds = policies.iter().flat_map(ReferencePolicy::kinds);
        let catalog =
            cluster.catalog(kinds.collect()).await.context("cannot discover the cluster's kinds")?;
        let schemas =
            cluster.schemas(&catalog, &policies).await.context("cannot read the cluster's schemas")?;
        let compiled = policies.into_iter().map(|object| {
            let mut compiled = compile(&object, &catalog, Some(&schemas));
            if compiled.problems.is_empty() {
                compiled.problems.extend(operators_problem(&object));
            }
            (object, compiled)
        });
        let compiled = compiled.collect_vec();
        let checked = compiled.iter().map(|(object, compiled)| {
            let mut policy = Policy::checked(object, compiled, None);
            // As the operator would, if it has not yet.
            policy.guarded.extend(policy.wanted_kinds());
            policy
        });
        let mut index = Index::new(&home.own_namespace);
        index.set_policies(checked.collect());
        let (asked, failed) = Default::default();
        let mut view = Self { catalog, index, compiled, cluster: cluster.clone(), asked, failed };
        // The catalog has just told which kinds exist, which is what these two are watched for.
        view.settle(Resource::definitions());
        Ok(view)
    }

    /// One line for each resource that could not be read.
    pub fn unread(&self) -> Vec<String> {
        self.failed.iter().map(|(resource, error)| cannot_list(*resource, error)).collect()
    }

    /// What keeps a policy from being Ready.
    pub fn problem_of(&self, policy: &str) -> Option<String> {
        let (_, compiled) =
            self.compiled.iter().find(|(it, _)| it.metadata.name.as_deref() == Some(policy))?;
        compiled.problems.first().map(printable)
    }

    /// Whether a policy for this kind reports ignored references. Finding them would take rights in each namespace.
    pub fn ignores_references_to(&self, kind: Kind) -> bool {
        self.compiled.iter().any(|(policy, _)| {
            policy.status.as_ref().is_some_and(|status| status.counts.ignored > 0)
                && policy.spec.targets().any(|target| target.kind.resolve().0 == kind)
        })
    }

    /// The referrers that count for a target, once for each policy.
    pub fn referrers<'a>(&'a self, key: &'a Key) -> Vec<Holder<'a>> {
        let Some(target) = self.index.target(key) else { return Vec::new() };
        let found = concerned(&self.index, key, target)
            .flat_map(|policy| self.index.referrers_under(policy, key, target));
        found.sorted_by_key(|holder| holder.key).collect()
    }

    /// Reads one object, which must exist and need not be of a target kind.
    pub async fn read_object(&mut self, resource: Resource, key: &Key) -> anyhow::Result<Record> {
        let feed = self.index.target_feed(key.kind);
        let reader = feed.map_or_else(|| Reader::bare(resource).into(), |feed| feed.reader.clone());
        let record = existing(&self.cluster, &reader, key).await?;
        if feed.is_some() {
            self.index.apply(reader.resource, Update::Page(vec![(key.clone(), record.clone())]));
            self.settle([reader.resource]);
        }
        Ok(record)
    }

    /// Reads the objects of each target kind that are in a span.
    pub async fn read_targets(&mut self, span: &Span) {
        let targets = self.index.policies().iter().flat_map(Policy::target_resources);
        self.read(within(self.as_fed(targets), span)).await;
    }

    /// Reads the objects of each kind that may have finalizers of ours.
    pub async fn read_guarded(&mut self) {
        let guarded = self.index.policies().iter().flat_map(|policy| &policy.guarded_resources);
        self.read(within(self.as_fed(guarded.copied()), &Span::Cluster)).await;
    }

    /// Each of these target kinds at the version that its feed has.
    fn as_fed(&self, targets: impl IntoIterator<Item = Resource>) -> impl Iterator<Item = Resource> {
        targets.into_iter().filter_map(|it| Some(self.index.target_feed(it.kind)?.reader.resource))
    }

    /// Reads each of these that is of a target kind, if it exists.
    pub async fn read_as_targets(&mut self, keys: &[Key]) {
        let missing = keys.iter().filter(|key| self.index.target(key).is_none());
        let needs = missing.filter_map(|key| {
            Some(Need {
                resource: self.index.target_feed(key.kind)?.reader.resource,
                span: Span::around(key),
            })
        });
        self.read(needs.collect()).await;
    }

    /// Reads all that a verdict on these targets rests on: their referrers, and theirs in turn.
    pub async fn read_upstream(&mut self, mut keys: Vec<Key>) {
        let mut seen: HashSet<_> = keys.iter().cloned().collect();
        while !keys.is_empty() {
            self.read_as_targets(&keys).await;
            let targets = keys.iter().filter_map(|key| Some((key, self.index.target(key)?)));
            let unlike =
                targets.unique_by(|(key, it)| (key.kind, &key.namespace, it.is_held(), it.is_terminating()));
            self.read(unlike.flat_map(|(key, record)| may_need(&self.index, key, record)).collect()).await;
            let next = keys.iter().flat_map(|key| self.referrers(key)).map(|holder| holder.key);
            let next =
                next.filter(|key| self.index.target_feed(key.kind).is_some() && seen.insert((*key).clone()));
            keys = next.cloned().collect();
        }
    }

    pub(super) async fn read(&mut self, needs: BTreeSet<Need>) {
        let needs = self.not_yet_asked(needs);
        let bar = progress("Reading", needs.len());
        let lists = needs.iter().filter_map(|need| {
            let (resource, reader) = (need.resource, &self.index.feed(need.resource)?.reader);
            let pages = self.cluster.list(reader, &need.span).map(move |page| Some((resource, page)));
            Some(pages.chain(stream::iter([None])).boxed())
        });
        let mut pages = stream::iter(lists.collect_vec()).flatten_unordered(CONCURRENT_CALLS);
        while let Some(page) = pages.next().await {
            match page {
                Some((resource, Ok(page))) => self.index.apply(resource, Update::Page(page.objects)),
                Some((resource, Err(error))) => drop(self.failed.insert(resource, error)),
                None => bar.inc(1),
            }
        }
        self.settle(needs.iter().map(|need| need.resource).dedup());
        self.asked.extend(needs);
    }

    fn not_yet_asked(&self, needs: BTreeSet<Need>) -> Vec<Need> {
        let mut fresh = Vec::new();
        for (resource, group) in &needs.into_iter().chunk_by(|need| need.resource) {
            let whole = Need::all(resource);
            let group =
                group.filter(|need| !self.asked.contains(need) && !self.asked.contains(&whole)).collect_vec();
            let is_wide = group.len() > FEW_NAMESPACES || group.contains(&whole);
            fresh.extend(if is_wide { vec![whole] } else { group });
        }
        fresh
    }

    fn settle(&mut self, resources: impl IntoIterator<Item = Resource>) {
        for resource in resources {
            let failure = self.failed.get(&resource).map(|error| Update::Failed(error.clone().into()));
            self.index.apply(resource, failure.unwrap_or(Update::Synced(Version::default())));
        }
        self.index.take_changes();
    }
}

/// What the operator cannot read, only its status tells: the user's rights are not the operator's.
fn operators_problem(policy: &ReferencePolicy) -> Option<Problem> {
    let is_current = policy.status.as_ref()?.observed_generation == policy.metadata.generation;
    let ready = policy.condition("Ready").filter(|ready| is_current && ready.status == "False")?;
    let reason =
        [Reason::Forbidden, Reason::Unavailable].into_iter().find(|it| it.to_string() == ready.reason)?;
    let (field, message) = ready.message.split_once(": ").unwrap_or(("status", &ready.message));
    Some(Problem::new(reason, field, message))
}
