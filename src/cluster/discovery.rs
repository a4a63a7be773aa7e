//! Asks the cluster what compiling a policy needs to know: its kinds, their schemas, and our rights.

use std::collections::BTreeSet;

use futures::{StreamExt, TryStreamExt, future::try_join, stream};
use http::Method;
use itertools::Itertools;
use kube::core::discovery::v2::{ACCEPT_AGGREGATED_DISCOVERY_V2, APIGroupDiscoveryList};
use serde_json::{Value, json};

use super::{Call, Cluster, Error, url};
use crate::{
    api::{Kind, Reason, ReferencePolicy, Resource},
    compile::{Catalog, Compiled, Plan, Presence, Problem, Schemas, Served, compile},
    decide::Need,
};

const CONCURRENT_CALLS: usize = 8;

impl Cluster {
    /// Compiles a policy against this cluster, and checks that we may do all that it needs.
    pub async fn check(&self, policy: &ReferencePolicy) -> Result<Compiled, Error> {
        let catalog = self.catalog(policy.kinds().collect()).await?;
        let schemas = self.schemas(&catalog, std::slice::from_ref(policy)).await?;
        let policy = policy.clone();
        let compiled = tokio::task::spawn_blocking(move || compile(&policy, &catalog, Some(&schemas))).await;
        let mut compiled = compiled.map_err(|_| Error::Undecodable)?;
        compiled.problems.extend(self.lacking_rights(&compiled.plan).await?);
        Ok(compiled)
    }

    /// What the cluster serves. For each of `wanted` that is not among that, also whether it exists all the same.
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
        let missing = wanted.into_iter().filter(|kind| matches!(catalog.find(*kind, None), Presence::Absent));
        let groups: BTreeSet<_> = missing.map(Kind::group).collect();
        if !groups.is_empty() {
            self.find_unserved(&mut catalog, &groups, &answering).await?;
        }
        Ok(catalog)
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
            let crd: Value = self.call(Call::get(url(crds.resource, "", &crd.name))).await?;
            let kind = crd["spec"]["names"]["kind"].as_str().ok_or(Error::Undecodable)?;
            catalog.unserved.insert(Kind::new(group, kind));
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

    async fn lacking_rights(&self, plan: &Plan) -> Result<Option<Problem>, Error> {
        let reviews = plan.access().into_iter().map(|right| self.review(right)).collect_vec();
        let answers: Vec<_> = stream::iter(reviews).buffered(CONCURRENT_CALLS).try_collect().await?;
        let denied = answers.into_iter().flatten().chunk_by(|(resource, _)| *resource);
        let needs = denied.into_iter().map(|(resource, verbs)| {
            format!("{} on `{resource}`", verbs.map(|(_, verb)| format!("`{verb}`")).join(" and "))
        });
        let needs = needs.collect_vec().join(", ");
        let message =
            format!("the operator needs {needs}; apply the ClusterRole that `refguard rbac -f` prints");
        Ok((!needs.is_empty()).then(|| Problem::new(Reason::Forbidden, "spec", message)))
    }

    /// Gives the right back if it is denied.
    async fn review(
        &self,
        right: (Resource, &'static str),
    ) -> Result<Option<(Resource, &'static str)>, Error> {
        let (resource, verb) = right;
        let attributes = json!({"group": resource.kind.group(), "resource": resource.plural, "verb": verb});
        let url = "/apis/authorization.k8s.io/v1/selfsubjectaccessreviews".to_owned();
        let review = json!({"spec": {"resourceAttributes": attributes}});
        let answer: Value = self.call(Call::with_body(Method::POST, url, &review)).await?;
        Ok((answer["status"]["allowed"] != true).then_some(right))
    }
}
