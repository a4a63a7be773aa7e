//! Asks the cluster which kinds it has, and for their schemas.

use std::collections::BTreeSet;

use futures::future::{try_join, try_join_all};
use kube::core::discovery::v2::{ACCEPT_AGGREGATED_DISCOVERY_V2, APIGroupDiscoveryList};
use serde::Deserialize;

use super::{Call, Cluster, Error, url};
use crate::{
    api::{Kind, ReferencePolicy, Resource},
    compile::{Catalog, Presence, Schemas, Served},
    decide::Need,
};

/// A CRD, without the schemas that are nearly all of it.
#[derive(Deserialize)]
struct Definition {
    spec: DefinitionSpec,
}

#[derive(Deserialize)]
struct DefinitionSpec {
    names: Names,
    versions: Vec<DefinedVersion>,
}

#[derive(Deserialize)]
struct Names {
    kind: String,
}

#[derive(Deserialize)]
struct DefinedVersion {
    name: String,
    served: bool,
    storage: bool,
}

impl Cluster {
    /// What the cluster serves. For each of `wanted` that is not among that, also whether it exists all the same.
    /// For each that is served at several versions, which one is stored.
    pub async fn catalog(&self, wanted: BTreeSet<Kind>) -> Result<Catalog, Error> {
        let discover = |root: &str| {
            self.call::<APIGroupDiscoveryList>(
                Call::get(root.to_owned()).accept(ACCEPT_AGGREGATED_DISCOVERY_V2),
            )
        };
        let (core, named) = try_join(discover("/api"), discover("/apis")).await?;
        if core.items.is_empty() || named.items.is_empty() {
            return Err(Error::Undecodable);
        }
        let (mut catalog, mut answering) = (Catalog::default(), BTreeSet::new());
        for group in core.items.into_iter().chain(named.items) {
            let name = group.metadata.and_then(|metadata| metadata.name).unwrap_or_default();
            for offer in group.versions {
                let version = offer.version.unwrap_or_default();
                if offer.freshness.as_deref() == Some("Stale") {
                    catalog.failing_groups.insert(name.clone());
                    continue;
                }
                catalog.served.extend(offer.resources.into_iter().filter_map(|it| {
                    let (kind, namespaced) = (it.response_kind?.kind?, it.scope? == "Namespaced");
                    let resource =
                        Resource::new(Kind::new(&name, &kind), &version, &it.resource?, namespaced);
                    Some(Served { resource, verbs: it.verbs, short_names: it.short_names })
                }));
                answering.insert(format!("{version}.{name}"));
            }
        }
        let versioned = wanted.iter().filter(|kind| catalog.versions(**kind).count() > 1);
        let preferred = versioned.filter_map(|kind| catalog.versions(*kind).next());
        let stored = try_join_all(preferred.map(|served| self.as_stored(served.resource))).await?;
        catalog.stored.extend(stored);
        let missing = wanted.into_iter().filter(|kind| matches!(catalog.find(*kind, None), Presence::Absent));
        let groups: BTreeSet<_> = missing.map(Kind::group).collect();
        if !groups.is_empty() {
            self.find_unserved(&mut catalog, &groups, &answering).await?;
        }
        Ok(catalog)
    }

    /// The same kind at the version that its CRD stores, if it has one that the caller may read. Else as it is.
    ///
    /// Any write through another version drops the fields which that version's schema lacks,
    /// even a patch of finalizers alone. Built-in kinds convert without loss.
    pub async fn as_stored(&self, resource: Resource) -> Result<Resource, Error> {
        if !resource.kind.group().contains('.') {
            return Ok(resource);
        }
        let versions = match self.definition(&resource.to_string()).await {
            Err(error) if matches!(error.code(), Some(403 | 404)) => return Ok(resource),
            outcome => outcome?.versions,
        };
        let stored = versions.into_iter().find(|version| version.storage && version.served);
        Ok(stored.map_or(resource, |it| {
            Resource::new(resource.kind, &it.name, &resource.plural, resource.namespaced)
        }))
    }

    async fn definition(&self, name: &str) -> Result<DefinitionSpec, Error> {
        let [crds, _] = Resource::definitions();
        Ok(self.call::<Definition>(Call::get(url(crds, "", name))).await?.spec)
    }

    /// Discovery omits a kind that has no served version, or is only just being installed.
    async fn find_unserved(
        &self,
        catalog: &mut Catalog,
        groups: &BTreeSet<&str>,
        answering: &BTreeSet<String>,
    ) -> Result<(), Error> {
        let [crds, services] = Resource::definitions().map(Need::all);
        let (defined, registered) = try_join(self.listing(&crds), self.listing(&services)).await?;
        let in_groups =
            |name: &str| name.split_once('.').map(|(_, group)| group).and_then(|it| groups.get(it).copied());
        for service in registered.objects.keys().filter(|key| !answering.contains(key.name.as_str())) {
            catalog.failing_groups.extend(in_groups(&service.name).map(str::to_owned));
        }
        let served: BTreeSet<_> = catalog.served.iter().map(|served| served.resource.to_string()).collect();
        for crd in defined.objects.keys().filter(|key| !served.contains(key.name.as_str())) {
            let Some(group) = in_groups(&crd.name) else { continue };
            catalog.unserved.insert(Kind::new(group, &self.definition(&crd.name).await?.names.kind));
        }
        Ok(())
    }

    /// The OpenAPI documents of these policies' referrer kinds. One that is not published is left out.
    pub async fn schemas(&self, catalog: &Catalog, policies: &[ReferencePolicy]) -> Result<Schemas, Error> {
        let kinds =
            policies.iter().flat_map(|policy| &policy.spec.referrers).map(|referrer| referrer.kind.resolve());
        let paths = kinds.filter_map(|(kind, version)| match catalog.find(kind, Some(version)) {
            Presence::Served(served) => Some(served.resource.api_path()),
            _ => None,
        });
        let mut schemas = Schemas::new();
        for path in paths.collect::<BTreeSet<_>>() {
            match self.call(Call::get(format!("/openapi/v3/{path}"))).await {
                Ok(document) => drop(schemas.insert(path, document)),
                Err(error) if error.code() == Some(404) => {}
                Err(error) => return Err(error),
            }
        }
        Ok(schemas)
    }
}
