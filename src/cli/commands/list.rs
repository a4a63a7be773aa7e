//! `refguard list`: what is protected, held or about to be deleted, and what is named and missing.

use std::process::ExitCode;

use clap::Args;
use itertools::Itertools;
use k8s_openapi::jiff::Timestamp;
use serde::Serialize;

use crate::{
    api::{Key, Mode, Name, Span},
    cli::{
        output::{Named, Output, Report, age, say, table, warn},
        read::{Home, Reference, View},
        session::Connection,
    },
    decide::{Resolution, Verdict, decide, is_exempt, leaked_under, wanted_by},
    extract::Record,
    index::Policy,
};

/// List protected and held objects, or references to missing ones
#[derive(Args)]
#[command(after_help = "Examples:
  refguard list -n shop
  refguard list --held -A
  refguard list --dangling -A -o json")]
pub struct Command {
    /// Only objects whose deletion is waiting
    #[arg(long)]
    held: bool,
    /// References to objects that do not exist, instead
    #[arg(long, conflicts_with = "held")]
    dangling: bool,
    /// Each namespace, and cluster-scoped objects
    #[arg(short = 'A', long)]
    all_namespaces: bool,
    #[command(flatten)]
    output: Output,
    #[command(flatten)]
    home: Home,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
enum Status {
    Held,
    Protected,
    /// It should have a finalizer, and the operator has not added it.
    Pending,
    /// It will be deleted, after its policy's wait.
    Unreferenced,
    WouldProtect,
    WouldDelete,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Target {
    object: Named,
    status: Status,
    #[serde(skip_serializing_if = "Option::is_none")]
    deleted_at: Option<Timestamp>,
    /// A delete would be refused.
    deny: bool,
    /// Absent if some could not be read.
    referrers: Option<usize>,
    policies: Vec<Name>,
}

#[derive(Serialize)]
struct Listing<T> {
    items: Vec<T>,
    problems: Vec<String>,
    #[serde(skip)]
    with_namespaces: bool,
}

impl Command {
    pub async fn execute(self, connection: Connection) -> anyhow::Result<ExitCode> {
        let session = connection.open().await?;
        let span = session.span(self.all_namespaces);
        let mut view = View::open(&session.cluster, &self.home).await?;
        for policy in view.index.policies() {
            if let Some(problem) = view.problem_of(&policy.name) {
                warn(format!("policy {} is not Ready: {problem}", policy.name));
            }
        }
        if self.dangling {
            view.read_references(&span).await;
            let all = view.objects(&span).flat_map(|(key, record)| view.references_of(key, record));
            let dangling = all.filter(|it| it.resolution == Resolution::Dangling);
            let items =
                dangling.sorted_by(|a, b| by_place(&a.referrer.0).cmp(&by_place(&b.referrer.0))).collect();
            return self.show(&view, &span, "dangling references", items);
        }
        view.read_targets(&span).await;
        let keys = view.index.targets(&span).filter(|(_, record)| !self.held || record.is_held());
        let keys = keys.map(|(key, _)| key).sorted_by_key(|key| by_place(key)).cloned().collect_vec();
        view.read_upstream(keys.clone()).await;
        let is_complete = view.unread().is_empty();
        let items = keys.iter().filter_map(|key| Target::of(&view, key, is_complete)).collect();
        self.show(&view, &span, if self.held { "held objects" } else { "protected objects" }, items)
    }

    fn show<T: Row>(&self, view: &View, span: &Span, what: &str, items: Vec<T>) -> anyhow::Result<ExitCode> {
        let listing = Listing { items, problems: view.unread(), with_namespaces: self.all_namespaces };
        if listing.items.is_empty() && listing.problems.is_empty() && self.output.output.is_none() {
            say(match span {
                _ if view.compiled.is_empty() => "The cluster has no policies.".to_owned(),
                Span::Namespace(namespace) => format!("No {what} in namespace {namespace}."),
                Span::Cluster => format!("No {what}."),
            });
        }
        self.output.show(&listing)
    }
}

fn by_place(key: &Key) -> (&str, &Key) {
    (&key.namespace, key)
}

impl Target {
    fn of(view: &View, key: &Key, is_complete: bool) -> Option<Self> {
        let (index, record) = (&view.index, view.index.target(key)?);
        let referrers = view.referrers(key);
        let wanting = |mode| {
            let wants = |it: &&Policy| {
                it.plan
                    .as_ref()
                    .is_some_and(|plan| plan.mode == mode && wanted_by(index, plan, key, record).any())
            };
            index
                .policies_for(key.kind)
                .filter(|it| !it.draining)
                .filter(wants)
                .map(|it| it.name.clone())
                .collect_vec()
        };
        let (status, policies) = match decide(index, key) {
            _ if record.is_held() => {
                (Status::Held, referrers.iter().map(|it| it.policy.name.clone()).unique().collect())
            }
            _ if record.marks().any() => (Status::Protected, wanting(Mode::Enforce)),
            Verdict::Protect(_) => (Status::Pending, wanting(Mode::Enforce)),
            Verdict::Leaked { policy, .. } => (Status::Unreferenced, vec![policy]),
            _ if record.is_terminating() || is_exempt(index, key, record) => return None,
            _ => [
                (Status::WouldDelete, would_delete(view, key, record)),
                (Status::WouldProtect, wanting(Mode::Audit)),
            ]
            .into_iter()
            .find(|(_, policies)| !policies.is_empty())?,
        };
        Some(Self {
            object: key.into(),
            status,
            deleted_at: record.deletion.map(|deletion| deletion.at),
            deny: record.marks().deny && !record.is_terminating(),
            referrers: is_complete.then(|| referrers.iter().map(|holder| holder.key).dedup().count()),
            policies,
        })
    }
}

fn would_delete(view: &View, key: &Key, record: &Record) -> Vec<Name> {
    let deleting =
        view.index.policies_for(key.kind).filter(|it| leaked_under(&view.index, it, key, record).is_some());
    deleting.map(|policy| policy.name.clone()).collect()
}

/// The first column is the namespace.
trait Row: Serialize {
    const HEADER: &[&str];

    fn cells(&self) -> Vec<String>;
}

impl Row for Target {
    const HEADER: &[&str] = &["NAMESPACE", "NAME", "STATUS", "REFERRERS", "POLICIES", "WAITING"];

    fn cells(&self) -> Vec<String> {
        vec![
            self.object.0.namespace.to_string(),
            self.object.0.kubectl_name(),
            format!("{:?}{}", self.status, if self.deny { ",Deny" } else { "" }),
            self.referrers.map_or("<unknown>".to_owned(), |number| number.to_string()),
            match (self.policies.is_empty(), self.referrers) {
                (true, None) => "<unknown>".to_owned(),
                (true, Some(_)) => "<none>".to_owned(),
                (false, _) => self.policies.join(","),
            },
            self.deleted_at.map_or_default(age),
        ]
    }
}

impl Row for Reference {
    const HEADER: &[&str] = &["NAMESPACE", "REFERRER", "MISSING", "FIELD", "POLICY"];

    fn cells(&self) -> Vec<String> {
        let (Named(referrer), Named(target)) = (&self.referrer, &self.target);
        let is_elsewhere = !target.namespace.is_empty() && target.namespace != referrer.namespace;
        let place = if is_elsewhere { format!(" in {}", target.namespace) } else { String::new() };
        let missing = target.kubectl_name() + &place;
        vec![
            referrer.namespace.to_string(),
            referrer.kubectl_name(),
            missing,
            self.field.clone(),
            self.policy.to_string(),
        ]
    }
}

impl<T: Row> Report for Listing<T> {
    fn lines(&self) -> Vec<String> {
        if self.items.is_empty() {
            return Vec::new();
        }
        let first = usize::from(!self.with_namespaces);
        table(&T::HEADER[first..], self.items.iter().map(|item| item.cells().split_off(first)))
    }

    fn problems(&self) -> &[String] {
        &self.problems
    }
}
