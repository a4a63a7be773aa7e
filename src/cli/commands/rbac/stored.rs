//! What the cluster's policies still need from a role. One that narrowed along with an edit to its
//! file would strand the finalizers that the edit lets go of.

use k8s_openapi::api::rbac::v1::ClusterRole;
use kube::ResourceExt;

use super::Role;
use crate::{
    api::{Mode, ReferencePolicy, marks::served_by},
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
        let policies = policies(&cluster).await;
        let guarded = policies.iter().flatten().flat_map(ReferencePolicy::guarded_kinds).collect();
        let catalog = match cluster.catalog(guarded).await {
            Ok(catalog) => catalog,
            // Telling an unserved kind from a removed one takes rights on CRDs, and discovery alone does not.
            Err(error) => {
                let served = cluster.catalog([].into()).await?;
                warn(format!("the role leaves out any guarded kind that is not served now: {error}"));
                served
            }
        };
        let policies = policies.unwrap_or_else(|error| {
            warn(format!("the role leaves out any kind that an earlier spec still guards: {error}"));
            Vec::new()
        });
        let roles = roles(&cluster).await.unwrap_or_else(|error| {
            warn(format!("the role leaves out any policy that has left its file: {error}"));
            Vec::new()
        });
        Ok(Self { catalog, policies, roles })
    }

    /// Adds the kinds that its policies still guard, and each guarding policy that it served and no file enforces.
    pub fn widen(&self, role: &mut Role, sources: &[Source]) {
        let before = self.roles.iter().find(|it| it.name_any() == role.name);
        for policy in &self.policies {
            let (name, guarded) = (policy.name_any(), policy.guarded_kinds());
            let is_in_file = role.policies.contains(&name);
            let is_enforced =
                |it: &Source| it.policy.name_any() == name && it.policy.spec.mode == Mode::Enforce;
            let has_left = !is_in_file
                && before.into_iter().flat_map(served_by).any(|it| it == name)
                && !sources.iter().any(is_enforced);
            if guarded.is_empty() || !is_in_file && !has_left {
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
