//! What a cluster serves, as discovery and its CRDs and APIServices tell it.

use std::collections::{BTreeSet, HashSet};

use kube::core::{ApiResource, GroupVersionKind};

use super::closest;
use crate::api::{Kind, PolicySpec, Resource};

#[derive(Clone, Debug, Default)]
pub struct Catalog {
    /// In discovery's order, so a kind's preferred version comes first.
    pub served: Vec<Served>,
    /// Groups with a version that is registered and does not answer. It could have any kind.
    pub failing_groups: BTreeSet<String>,
    /// Kinds that a CRD defines although discovery omits them.
    pub unserved: HashSet<Kind>,
    /// Of some kinds with several versions, the one that is stored.
    pub stored: HashSet<Resource>,
}

#[derive(Clone, Debug)]
pub struct Served {
    pub resource: Resource,
    pub verbs: Vec<String>,
    pub short_names: Vec<String>,
}

impl Served {
    pub fn allows(&self, verb: &str) -> bool {
        // While a CRD is Terminating, discovery lists only these. Its objects can still be patched,
        // and it waits for their finalizers.
        let is_leaving = self.verbs == ["delete", "deletecollection", "get", "list", "watch"];
        self.verbs.iter().any(|offered| offered == verb) || is_leaving && verb == "patch"
    }
}

#[derive(Clone, Copy, Debug)]
pub enum Presence<'a> {
    Served(&'a Served),
    /// It may have objects, and they cannot be read.
    Unreadable,
    /// No CRD or APIService has it at any version.
    Absent,
}

impl Catalog {
    /// A cluster that has just the kinds which these specs name, for checks without a real one.
    pub fn assumed<'a>(specs: impl IntoIterator<Item = &'a PolicySpec>) -> Self {
        let named = specs.into_iter().flat_map(|spec| {
            spec.referrers
                .iter()
                .map(|referrer| &referrer.kind)
                .chain(spec.targets().map(|target| &target.kind))
        });
        let served = named.map(|spec| {
            let (kind, version) = spec.resolve();
            let guess = ApiResource::from_gvk(&GroupVersionKind::gvk(kind.group(), version, kind.name()));
            Served {
                resource: Resource::new(kind, version, &guess.plural, true),
                verbs: ["list", "watch", "patch", "delete"].map(String::from).into(),
                short_names: Vec::new(),
            }
        });
        Self { served: served.collect(), ..Self::default() }
    }

    pub fn versions(&self, kind: Kind) -> impl Iterator<Item = &Served> {
        self.served.iter().filter(move |served| served.resource.kind == kind)
    }

    /// The kind at `version` if that is served, else at the one to write through: its stored or preferred version.
    pub fn find(&self, kind: Kind, version: Option<&str>) -> Presence<'_> {
        let exact = self.versions(kind).find(|served| Some(served.resource.version.as_str()) == version);
        let stored = || self.versions(kind).find(|served| self.stored.contains(&served.resource));
        match exact.or_else(stored).or_else(|| self.versions(kind).next()) {
            Some(served) => Presence::Served(served),
            None if self.unserved.contains(&kind) || self.failing_groups.contains(kind.group()) => {
                Presence::Unreadable
            }
            None => Presence::Absent,
        }
    }

    /// What someone who wrote this absent kind most likely meant.
    pub fn suggest(&self, kind: Kind) -> Option<Resource> {
        let resources = self.served.iter().map(|served| served.resource);
        let same_name = |resource: &Resource| {
            resource.kind.name().eq_ignore_ascii_case(kind.name())
                || resource.plural.eq_ignore_ascii_case(kind.name())
        };
        let mut in_group = resources.clone().filter(|resource| resource.kind.group() == kind.group());
        in_group.clone().find(same_name).or_else(|| resources.clone().find(same_name)).or_else(|| {
            let name = closest(kind.name(), in_group.clone().map(|resource| resource.kind.name()))?;
            in_group.find(|resource| resource.kind.name() == name)
        })
    }
}
