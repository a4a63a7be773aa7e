//! Looks at objects of any kind, as metadata only, whether or not a policy names the kind.

use std::{collections::BTreeSet, pin::pin, sync::Arc};

use futures::{StreamExt, TryStreamExt, stream};
use itertools::Itertools;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::OwnerReference;
use serde::Deserialize;

use super::{CONCURRENT_CALLS, cannot_list, within};
use crate::{
    api::{Key, Resource, Span, Version},
    cli::output::progress,
    cluster::{Cluster, Decode, Error},
    compile::Catalog,
    decide::Need,
    extract::{Reader, Record, Undecodable},
};

#[derive(Clone)]
pub struct Sighting {
    pub resource: Resource,
    pub key: Key,
    pub record: Record,
    pub owners: Vec<OwnerReference>,
}

#[derive(Default)]
pub struct Scan {
    /// Sorted by key.
    pub found: Vec<Sighting>,
    /// One line for each kind or group that could hide more.
    pub unread: Vec<String>,
}

/// Reads [`Sighting`]s of one resource.
pub struct Spotter(Reader);

impl Spotter {
    pub fn of(resource: Resource) -> Arc<Self> {
        Arc::new(Self(Reader::bare(resource)))
    }
}

impl Decode for Spotter {
    type Item = Sighting;

    fn resource(&self) -> Resource {
        self.0.resource
    }

    fn metadata_only(&self) -> bool {
        true
    }

    fn decode(&self, json: &str) -> Result<(Key, Version, Sighting), Undecodable> {
        #[derive(Deserialize)]
        struct Object {
            metadata: Owned,
        }
        #[derive(Deserialize)]
        #[serde(rename_all = "camelCase")]
        struct Owned {
            owner_references: Option<Vec<OwnerReference>>,
        }
        let (key, version, record) = self.0.decode(json)?;
        let Object { metadata } = serde_json::from_str(json).map_err(|_| Undecodable)?;
        let owners = metadata.owner_references.unwrap_or_default();
        Ok((key.clone(), version, Sighting { resource: self.resource(), key, record, owners }))
    }
}

impl Scan {
    /// Searches each kind that can have finalizers or owners.
    pub async fn everything(
        cluster: &Cluster,
        catalog: &Catalog,
        span: &Span,
        keep: impl Fn(&Sighting) -> bool,
    ) -> Self {
        let stored = catalog.served.iter().filter(|it| it.allows("list") && it.allows("patch"));
        // Events are many, and expire whatever their metadata says.
        let resources = (stored.map(|served| served.resource))
            .filter(|it| !it.kind.is("", "Event") && !it.kind.is("events.k8s.io", "Event"));
        let mut all = Self::of(cluster, within(resources.unique_by(|it| it.kind), span), keep).await;
        let failing = catalog.failing_groups.iter();
        all.unread.extend(
            failing.map(|group| format!("the API group `{group}` does not answer, so this is incomplete")),
        );
        all
    }

    pub async fn of(cluster: &Cluster, needs: BTreeSet<Need>, keep: impl Fn(&Sighting) -> bool) -> Self {
        let (bar, keep) = (progress("Searching", needs.len()), &keep);
        let search = |need: Need| async move { (need.resource, search(cluster, &need, keep).await) };
        let mut searches = stream::iter(needs).map(search).buffered(CONCURRENT_CALLS);
        let mut scan = Self::default();
        while let Some((resource, outcome)) = searches.next().await {
            bar.inc(1);
            match outcome {
                Ok(found) => scan.found.extend(found),
                Err(error) => scan.unread.push(cannot_list(resource, &error)),
            }
        }
        scan.found.sort_by(|a, b| a.key.cmp(&b.key));
        scan
    }
}

async fn search(
    cluster: &Cluster,
    need: &Need,
    keep: impl Fn(&Sighting) -> bool,
) -> Result<Vec<Sighting>, Error> {
    let (mut found, mut pages) = (Vec::new(), pin!(cluster.list(&Spotter::of(need.resource), &need.span)));
    while let Some(page) = pages.try_next().await? {
        found.extend(page.objects.into_iter().map(|(_, sighting)| sighting).filter(&keep));
    }
    Ok(found)
}
