//! References seen from the referrer's side: what an object names, and whether that exists.

use itertools::Itertools;
use serde::Serialize;

use super::{View, within};
use crate::{
    api::{Key, Name, Span},
    cli::output::Named,
    decide::{Need, Resolution},
    extract::{Edge, Record},
    index::{Feed, Policy},
};

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub struct Reference {
    pub referrer: Named,
    pub target: Named,
    pub field: String,
    pub policy: Name,
    pub resolution: Resolution,
}

/// The path at which an edge was found.
pub fn field(policy: &Policy, edge: &Edge) -> String {
    let plan = policy.plan.as_ref();
    plan.map_or_default(|plan| plan.field(plan.target(edge.slot).reference, edge.origin))
}

impl View {
    /// Reads the referrers in a span, and what they name wherever that is.
    pub async fn read_references(&mut self, span: &Span) {
        let plans = self.index.policies().iter().filter_map(|policy| policy.plan.as_deref());
        self.read(within(plans.flat_map(|plan| &plan.referrers).map(|it| it.resource), span)).await;
        self.read_as_targets(&named_by(self.objects(span).map(|(_, record)| record))).await;
    }

    /// Reads these objects as referrers, and returns what they name, which is read too.
    pub async fn read_named_by(&mut self, keys: &[Key]) -> Vec<Key> {
        let needs = keys.iter().flat_map(|key| {
            self.referrer_feeds(key)
                .map(|feed| Need { resource: feed.reader.resource, span: Span::around(key) })
        });
        self.read(needs.collect()).await;
        let named = named_by(keys.iter().flat_map(|key| self.records(key)));
        self.read_as_targets(&named).await;
        named
    }

    fn referrer_feeds(&self, key: &Key) -> impl Iterator<Item = &Feed> {
        let plans = self.index.policies().iter().filter_map(|policy| policy.plan.as_deref());
        let resources = plans.flat_map(|plan| &plan.referrers).map(|referrer| referrer.resource);
        resources.filter(|it| it.kind == key.kind).unique().filter_map(|it| self.index.feed(it))
    }

    /// All that has been read in a span. An object comes once for each version that policies read it at.
    pub fn objects(&self, span: &Span) -> impl Iterator<Item = (&Key, &Record)> {
        self.index.feeds().flat_map(|feed| feed.within(span))
    }

    pub fn records(&self, key: &Key) -> impl Iterator<Item = &Record> {
        self.index
            .feeds()
            .filter(|feed| feed.reader.resource.kind == key.kind)
            .filter_map(|feed| feed.get(key))
    }

    /// What one object names, once for each target and policy.
    pub fn references_of(&self, key: &Key, record: &Record) -> impl Iterator<Item = Reference> {
        let edges = record.edges.iter().dedup_by(|a, b| (&a.target, a.plan) == (&b.target, b.plan));
        edges.filter_map(|edge| {
            let mut policies = self.index.policies_for(edge.target.kind);
            let policy =
                policies.find(|policy| policy.plan.as_ref().is_some_and(|plan| plan.id == edge.plan))?;
            let resolution = Resolution::of(&self.index, edge);
            let (referrer, target) = (key.into(), (&edge.target).into());
            Some(Reference {
                referrer,
                target,
                field: field(policy, edge),
                policy: policy.name.clone(),
                resolution,
            })
        })
    }
}

fn named_by<'a>(records: impl Iterator<Item = &'a Record>) -> Vec<Key> {
    let edges = records.flat_map(|record| &record.edges).filter(|edge| !edge.ignored);
    edges.map(|edge| &edge.target).unique().cloned().collect()
}
