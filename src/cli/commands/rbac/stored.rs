//! What the cluster's policies still need from a role. One that narrowed along with an edit to its
//! file would strand the finalizers that the edit lets go of.

use k8s_openapi::api::rbac::v1::ClusterRole;
use kube::ResourceExt;

use super::Role;
use crate::{
    api::{ReferencePolicy, marks::served_by},
    cli::{
        files::Source,
        output::warn,
        read::{policies, roles},
        session::Connection,
    },
    compile::{Catalog, compile},
};

#[derive(Default)]
pub struct Stored {
    pub catalog: Catalog,
    policies: Vec<ReferencePolicy>,
    roles: Vec<ClusterRole>,
}

impl Stored {
    pub async fn read(connection: Connection) -> anyhow::Result<Self> {
        let cluster = connection.open().await?.cluster;
        let catalog = cluster.catalog([].into()).await?;
        let policies = policies(&cluster).await.unwrap_or_else(|error| {
            warn(format!("the role leaves out any kind that an earlier spec still guards: {error}"));
            Vec::new()
        });
        let roles = roles(&cluster).await.unwrap_or_else(|error| {
            warn(format!("the role leaves out any policy that has left its file: {error}"));
            Vec::new()
        });
        Ok(Self { catalog, policies, roles })
    }

    /// Adds the kinds that its policies still guard, and each guarding policy that it served and no file has.
    pub fn widen(&self, role: &mut Role, sources: &[Source]) {
        let before = self.roles.iter().find(|it| it.name_any() == role.name);
        for policy in &self.policies {
            let (name, guarded) = (policy.name_any(), policy.guarded_kinds());
            let has_left = before.into_iter().flat_map(served_by).any(|it| it == name)
                && sources.iter().all(|source| source.policy.name_any() != name);
            if guarded.is_empty() || !has_left && !role.policies.contains(&name) {
                continue;
            }
            let compiled = compile(policy, &self.catalog, None);
            for kind in guarded.iter().filter(|kind| compiled.guardable.get(kind) == Some(&None)) {
                warn(format!(
                    "policy {name} guards {kind}, which is not served now, so the role may lack it"
                ));
            }
            role.access.extend(compiled.access_to_let_go(&guarded));
            if has_left {
                role.access.extend(compiled.plan.access());
                role.policies.push(name);
            }
        }
    }
}
