//! Reads the cluster once, with the user's own rights.
//!
//! A [`View`] knows the kinds that policies name, as the operator would. A [`Scan`] looks at any
//! kind, and needs no policy. Both go on past a kind that cannot be listed, and say so.

mod references;
mod scan;
mod view;

use std::{collections::BTreeSet, sync::Arc};

use anyhow::Context;
use k8s_openapi::api::rbac::v1::ClusterRole;
pub use references::{Reference, field};
pub use scan::{Scan, Sighting, Spotter};
pub use view::{Home, View};

use crate::{
    api::{Key, ReferencePolicy, Resource, Span},
    cluster::{Cluster, Decode, Error, Whole},
    decide::Need,
};

pub const CONCURRENT_CALLS: usize = 8;

/// The cluster's policies. Without the CRD there are none.
pub async fn policies(cluster: &Cluster) -> anyhow::Result<Vec<ReferencePolicy>> {
    match cluster.list_all(&Whole::new(Resource::of::<ReferencePolicy>(), None), &Span::Cluster).await {
        Ok(page) => Ok(page.objects.into_iter().map(|(_, policy)| policy).collect()),
        Err(error) if error.code() == Some(404) => Ok(Vec::new()),
        Err(error) => Err(error).with_context(|| format!("cannot list the policies at {}", cluster.server)),
    }
}

pub async fn roles(cluster: &Cluster) -> Result<Vec<ClusterRole>, Error> {
    let page = cluster.list_all(&Whole::new(Resource::of::<ClusterRole>(), None), &Span::Cluster).await?;
    Ok(page.objects.into_iter().map(|(_, role)| role).collect())
}

/// One object that the user has named.
pub async fn existing<D: Decode>(cluster: &Cluster, decoder: &Arc<D>, key: &Key) -> anyhow::Result<D::Item> {
    let found = cluster.fetch(decoder, key).await.with_context(|| format!("cannot read {key}"))?;
    found.with_context(|| format!("{key} does not exist"))
}

/// Where to find the objects of these resources that are in a span.
fn within(resources: impl IntoIterator<Item = Resource>, span: &Span) -> BTreeSet<Need> {
    let inside = resources.into_iter().filter(|resource| resource.namespaced || *span == Span::Cluster);
    inside.map(|resource| Need { resource, span: span.clone() }).collect()
}

fn cannot_list(resource: Resource, error: &Error) -> String {
    match error.code() {
        Some(403) => format!("you may not list `{resource}`, so this is incomplete: {error}"),
        _ => format!("`{resource}` could not be listed, so this is incomplete: {error}"),
    }
}
