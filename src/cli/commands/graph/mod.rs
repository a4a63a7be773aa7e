//! `refguard graph`: the references in a namespace, or around one object.

mod draw;

use std::{collections::BTreeSet, process::ExitCode};

use clap::{Args, ValueEnum};
use itertools::Itertools;
use serde::Serialize;

use crate::{
    api::{Key, Span},
    cli::{
        object::Object,
        output::{Format, Named, State, conclude},
        read::{Home, Reference, View},
        session::Connection,
    },
    decide::Resolution,
};

/// Print the graph of references, for Graphviz or Mermaid
#[derive(Args)]
#[command(
    after_help = "With an object, it shows what uses that and what that uses, through any number of steps.

Examples:
  refguard graph -n shop | dot -Tsvg > shop.svg
  refguard graph secret/db -n shop -o mermaid"
)]
pub struct Command {
    #[command(flatten)]
    object: Object,
    /// Each namespace, and cluster-scoped objects
    #[arg(short = 'A', long, conflicts_with = "object")]
    all_namespaces: bool,
    /// The language to print it in
    #[arg(short, long, value_name = "FORMAT", default_value = "dot")]
    output: Language,
}

#[derive(Clone, Copy, ValueEnum)]
enum Language {
    Dot,
    Mermaid,
    Json,
    Yaml,
}

#[derive(Serialize)]
struct Graph {
    /// Sorted, with both ends of each edge among them.
    nodes: Vec<Node>,
    edges: BTreeSet<Reference>,
    problems: Vec<String>,
}

#[derive(Serialize)]
struct Node {
    object: Named,
    /// Absent if the object does not exist, or was not read.
    state: Option<State>,
    missing: bool,
}

impl Command {
    pub async fn execute(self, connection: Connection) -> anyhow::Result<ExitCode> {
        let typed = (!self.object.object.is_empty()).then(|| self.object.parse()).transpose()?;
        let session = connection.open().await?;
        let mut view = View::open(&session.cluster, &Home::default()).await?;
        let graph = if let Some(typed) = typed {
            let (resource, key) = typed.resolve(&session, &view.catalog)?;
            view.read_object(resource, &key).await?;
            let edges = around(&mut view, &key).await;
            Graph::of(&view, edges, Some(key))
        } else {
            let edges = within(&mut view, &session.span(self.all_namespaces)).await;
            Graph::of(&view, edges, None)
        };
        let text = match self.output {
            Language::Dot => graph.dot(),
            Language::Mermaid => graph.mermaid(),
            Language::Json => Format::Json.render(&graph)?,
            Language::Yaml => Format::Yaml.render(&graph)?,
        };
        conclude(&text, &graph.problems)
    }
}

/// The references that start or end in a span.
async fn within(view: &mut View, span: &Span) -> BTreeSet<Reference> {
    view.read_targets(span).await;
    view.read_references(span).await;
    view.read_upstream(view.index.targets(span).map(|(key, _)| key.clone()).collect()).await;
    let all = view.objects(&Span::Cluster).flat_map(|(key, record)| view.references_of(key, record));
    // What was not read, because it is elsewhere, is not known to be missing.
    all.filter(|it| {
        span.contains(&it.referrer.0) || span.contains(&it.target.0) && it.resolution == Resolution::Found
    })
    .collect()
}

/// The references that lead to an object, and those that lead on from it.
async fn around(view: &mut View, key: &Key) -> BTreeSet<Reference> {
    view.read_upstream(vec![key.clone()]).await;
    let (mut downstream, mut next) = (BTreeSet::from([key.clone()]), vec![key.clone()]);
    while !next.is_empty() {
        next = view.read_named_by(&next).await;
        next.retain(|key| downstream.insert(key.clone()));
    }
    let records = downstream.iter().flat_map(|key| view.records(key).map(move |record| (key, record)));
    let mut edges: BTreeSet<_> = records.flat_map(|(key, record)| view.references_of(key, record)).collect();
    let (mut upstream, mut open) = (BTreeSet::from([key]), vec![key]);
    while let Some(target) = open.pop() {
        for holder in view.referrers(target) {
            edges.extend(view.references_of(holder.key, holder.record).filter(|it| it.target.0 == *target));
            open.extend(upstream.insert(holder.key).then_some(holder.key));
        }
    }
    edges
}

impl Graph {
    fn of(view: &View, edges: BTreeSet<Reference>, centre: Option<Key>) -> Self {
        let dangling: BTreeSet<_> =
            edges.iter().filter(|it| it.resolution == Resolution::Dangling).map(|it| &it.target).collect();
        let ends = edges.iter().flat_map(|edge| [edge.referrer.clone(), edge.target.clone()]);
        let nodes = ends.chain(centre.map(Named)).sorted().dedup().map(|object| {
            let state = view.records(&object.0).next().map(State::of);
            Node { missing: state.is_none() && dangling.contains(&object), state, object }
        });
        Self { nodes: nodes.collect(), edges, problems: view.unread() }
    }
}
