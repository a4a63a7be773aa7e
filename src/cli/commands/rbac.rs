//! `refguard rbac`: the least ClusterRole that the policies in a file need.

use std::{collections::BTreeSet, process::ExitCode};

use clap::Args;
use itertools::Itertools;
use k8s_openapi::api::rbac::v1::{ClusterRole, PolicyRule};
use kube::{ResourceExt, core::ObjectMeta};
use serde_json::json;

use crate::{
    api::{
        Mode, PolicyStatus, Resource,
        marks::{AGGREGATE, SERVES},
    },
    cli::{
        files::{Contents, Files, Source},
        output::{Format, conclude, warn},
        read::policies,
        session::Connection,
    },
    compile::{Catalog, Presence, compile},
};

/// In the order of printing.
const VERBS: [&str; 4] = ["list", "watch", "patch", "delete"];

/// Print the least ClusterRole that the policies in each file need
#[derive(Args)]
#[command(after_help = "Examples:
  refguard rbac -f policy.yaml | kubectl apply -f -")]
pub struct Command {
    #[command(flatten)]
    files: Files,
    /// Do not ask a cluster for the names of resources, and take them to be regular plurals
    #[arg(long)]
    offline: bool,
    /// How to print the role
    #[arg(short, long, value_name = "FORMAT", default_value = "yaml")]
    output: Format,
}

impl Command {
    pub async fn execute(self, connection: Connection) -> anyhow::Result<ExitCode> {
        let Contents { mut sources, mut faults, .. } = self.files.read()?;
        let mut catalog = Catalog::assumed(sources.iter().map(|source| &source.policy.spec));
        if !self.offline && faults.is_empty() {
            ask_cluster(connection, &mut catalog, &mut sources).await.unwrap_or_else(|error| {
                warn(format!("the names of resources are guessed, as with --offline: {error}"));
            });
        }
        let mut roles = Vec::new();
        for file in sources.chunk_by(|a, b| a.document.file == b.document.file) {
            let mut access = BTreeSet::new();
            for source in file {
                let compiled = compile(&source.policy, &catalog, None);
                faults.extend(compiled.problems.iter().map(|problem| source.locate(problem)));
                access.extend(compiled.access(&source.policy.guarded_kinds()));
            }
            roles.push(role(file, &access));
        }
        if !faults.is_empty() {
            return conclude("", &faults);
        }
        let text = match (self.output, roles.as_slice()) {
            (Format::Json, [_, _, ..]) => {
                Format::Json.render(&json!({"apiVersion": "v1", "kind": "List", "items": roles}))?
            }
            (format, _) => {
                roles.iter().map(|role| format.render(role)).collect::<Result<Vec<_>, _>>()?.join("---\n")
            }
        };
        conclude(&text, &[])
    }
}

/// A role that lost a kind along with its policy's edit would strand the finalizers on that kind.
/// So each enforcing policy takes on the `guardedKinds` of the one that it replaces.
async fn ask_cluster(
    connection: Connection,
    catalog: &mut Catalog,
    sources: &mut [Source],
) -> anyhow::Result<()> {
    let cluster = connection.open().await?.cluster;
    let real = cluster.catalog([].into()).await?;
    learn_plurals(catalog, &real);
    let stored = policies(&cluster).await.unwrap_or_else(|error| {
        warn(format!("the role leaves out any kind that an earlier spec still guards: {error}"));
        Vec::new()
    });
    for Source { policy, .. } in sources.iter_mut().filter(|it| it.policy.spec.mode == Mode::Enforce) {
        let guarded_kinds = stored.iter().find(|it| it.name_any() == policy.name_any());
        let guarded_kinds = guarded_kinds.and_then(|it| it.status.as_ref()?.guarded_kinds.clone());
        policy.status = Some(PolicyStatus { guarded_kinds, ..PolicyStatus::default() });
        let guarded = policy.guarded_kinds();
        catalog.served.extend(real.served.iter().filter(|it| guarded.contains(&it.resource.kind)).cloned());
    }
    Ok(())
}

/// A role must also cover the kinds that are not installed yet, so for those the guess stays.
fn learn_plurals(assumed: &mut Catalog, real: &Catalog) {
    let mut guessed = BTreeSet::new();
    for served in &mut assumed.served {
        let guess = served.resource;
        if let Presence::Served(it) = real.find(guess.kind, None) {
            served.resource =
                Resource::new(guess.kind, &guess.version, &it.resource.plural, it.resource.namespaced);
        } else if guessed.insert(guess.kind) {
            warn(format!(
                "the cluster does not serve {}, so its resource is taken to be `{guess}`",
                guess.kind
            ));
        }
    }
}

/// It is named after the first of the policies.
fn role(sources: &[Source], access: &BTreeSet<(Resource, &str)>) -> ClusterRole {
    let policies = sources.iter().map(|source| source.policy.name_any()).collect_vec();
    let writes = sources.iter().any(|source| source.policy.spec.mode == Mode::Enforce);
    let name = match policies[0].as_str() {
        // Another name for Audit, or going back to it would take away the rights that the clean-up needs.
        first if !writes => format!("refguard-{first}-audit"),
        // `refguard-policies` is the role that gathers all the others.
        "policies" => "refguard-policies-access".to_owned(),
        first => format!("refguard-{first}"),
    };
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

fn rule(group: &str, resources: &[&str], verbs: &[&str]) -> PolicyRule {
    PolicyRule {
        api_groups: Some(vec![group.to_owned()]),
        resources: Some(resources.iter().sorted().map(ToString::to_string).collect()),
        verbs: verbs.iter().map(ToString::to_string).collect(),
        ..PolicyRule::default()
    }
}
