//! The role of one file: its name, and its rights as rules.

use std::collections::BTreeSet;

use itertools::Itertools;
use k8s_openapi::api::rbac::v1::{ClusterRole, PolicyRule};
use kube::{ResourceExt, core::ObjectMeta};

use crate::{
    api::{
        Mode, Resource,
        marks::{AGGREGATE, SERVES},
    },
    cli::files::Source,
};

/// In the order of printing.
const VERBS: [&str; 4] = ["list", "watch", "patch", "delete"];

pub struct Role {
    pub name: String,
    pub policies: Vec<String>,
    /// Some policy in the file is enforced.
    pub writes: bool,
    pub access: BTreeSet<(Resource, &'static str)>,
}

impl Role {
    /// It takes the name of the first policy, and has no rights yet.
    pub fn named_after(file: &[Source]) -> Self {
        let policies = file.iter().map(|source| source.policy.name_any()).collect_vec();
        let writes = file.iter().any(|source| source.policy.spec.mode == Mode::Enforce);
        let name = match policies[0].as_str() {
            // Another name for Audit, or going back to it would take away the rights that the clean-up needs.
            first if !writes => format!("refguard-{first}-audit"),
            // `refguard-policies` is the role that gathers all the others.
            "policies" => "refguard-policies-access".to_owned(),
            first => format!("refguard-{first}"),
        };

        Self { name, policies, writes, access: BTreeSet::new() }
    }

    pub fn manifest(self) -> ClusterRole {
        let Self { name, policies, writes, access } = self;
        let verbs =
            access.iter().map(|(it, verb)| ((it.kind.group(), it.plural.as_str()), *verb)).into_group_map();
        let alike = verbs.into_iter().map(|((group, plural), verbs)| {
            ((group, VERBS.into_iter().filter(|verb| verbs.contains(verb)).collect_vec()), plural)
        });
        let alike = alike.into_group_map().into_iter().sorted_by_key(|(key, _)| key.clone());
        let mut rules = alike.map(|((group, verbs), plurals)| rule(group, &plurals, &verbs)).collect_vec();
        // For a finalizer on this role, so that it outlasts the clean-up after its policies.
        if writes {
            let itself = Resource::of::<ClusterRole>();
            let own = rule(itself.kind.group(), &[&itself.plural], &["patch"]);
            rules.push(PolicyRule { resource_names: Some(vec![name.clone()]), ..own });
        }
        let metadata = ObjectMeta {
            name: Some(name),
            labels: Some([(AGGREGATE.to_owned(), "true".to_owned())].into()),
            annotations: Some([(SERVES.to_owned(), policies.join(","))].into()),
            ..ObjectMeta::default()
        };
        ClusterRole { metadata, rules: Some(rules), aggregation_rule: None }
    }
}

fn rule(group: &str, resources: &[&str], verbs: &[&str]) -> PolicyRule {
    PolicyRule {
        api_groups: Some(vec![group.to_owned()]),
        resources: Some(resources.iter().sorted().map(ToString::to_string).collect()),
        verbs: verbs.iter().map(ToString::to_string).collect(),
        ..PolicyRule::default()
    }
}
