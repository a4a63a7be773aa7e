//! `refguard rbac`: the least ClusterRole that the policies in a file need.

mod role;
mod stored;

use std::{collections::BTreeSet, process::ExitCode};

use clap::Args;
use serde_json::json;

use self::{role::Role, stored::Stored};
use crate::{
    api::Resource,
    cli::{
        files::{Contents, Files},
        output::{Format, conclude, warn},
        session::Connection,
    },
    compile::{Catalog, Presence, compile},
};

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
        let Contents { sources, mut faults, .. } = self.files.read()?;
        let mut catalog = Catalog::assumed(sources.iter().map(|source| &source.policy.spec));
        let mut stored = Stored::default();
        if !self.offline && faults.is_empty() {
            match Stored::read(connection).await {
                Ok(read) => {
                    learn_plurals(&mut catalog, &read.catalog);
                    stored = read;
                }
                Err(error) => warn(format!("the names of resources are guessed, as with --offline: {error}")),
            }
        }
        let mut roles = Vec::new();
        for file in sources.chunk_by(|a, b| a.document.file == b.document.file) {
            let mut role = Role::named_after(file);
            for source in file {
                let compiled = compile(&source.policy, &catalog, None);
                faults.extend(compiled.problems.iter().map(|problem| source.locate(problem)));
                role.access.extend(compiled.access(&source.policy.guarded_kinds()));
            }
            if role.writes {
                stored.widen(&mut role, &sources);
            }
            roles.push(role.manifest());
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
