//! Whether the operator would have the rights that a policy needs.
//!
//! An access review cannot tell, since the role usually comes in the same file as its policy. So
//! this reads the roles that Kubernetes would add to the operator's. The operator may have rights
//! from elsewhere too, which makes a gap only a warning.

use itertools::Itertools;
use k8s_openapi::api::rbac::v1::{ClusterRole, PolicyRule};
use kube::ResourceExt;
use serde::Deserialize;

use crate::{
    api::{ReferencePolicy, Resource, marks::AGGREGATE},
    cli::{files::Document, read::roles},
    cluster::{Cluster, Error},
    compile::Compiled,
};

pub struct Rights(Vec<PolicyRule>);

impl Rights {
    /// As they would be with `documents` applied. `None` if the operator does not get its rights this way.
    pub async fn after(cluster: &Cluster, documents: &[Document]) -> Result<Option<Self>, Error> {
        let stored = roles(cluster).await?;
        let written = documents.iter().filter_map(|it| ClusterRole::deserialize(&it.value).ok());
        let roles = written.chain(stored).unique_by(ResourceExt::name_any).collect_vec();
        let added = roles.iter().filter(|role| role.labels().get(AGGREGATE).is_some_and(|it| it == "true"));
        let granted = added.flat_map(|role| role.rules.iter().flatten().cloned());
        Ok(roles.iter().any(gathers_for_operator).then(|| Self(granted.collect())))
    }

    /// The resources on which a policy needs more than these.
    pub fn lacking(&self, policy: &ReferencePolicy, compiled: &Compiled) -> Vec<String> {
        let denied = compiled
            .access(&policy.guarded_kinds())
            .into_iter()
            .filter(|right| !self.0.iter().any(|rule| grants(rule, *right)));
        denied.map(|(resource, _)| resource.to_string()).dedup().collect()
    }
}

fn gathers_for_operator(role: &ClusterRole) -> bool {
    let mut selectors =
        role.aggregation_rule.iter().flat_map(|it| it.cluster_role_selectors.iter().flatten());
    selectors.any(|it| it.match_labels.as_ref().is_some_and(|labels| labels.contains_key(AGGREGATE)))
}

fn grants(rule: &PolicyRule, (resource, verb): (Resource, &str)) -> bool {
    let covers = |all: &[String], one: &str| all.iter().any(|it| it == one || it == "*");
    covers(rule.api_groups.as_deref().unwrap_or_default(), resource.kind.group())
        && covers(rule.resources.as_deref().unwrap_or_default(), &resource.plural)
        && covers(&rule.verbs, verb)
        && rule.resource_names.as_ref().is_none_or(Vec::is_empty)
}
