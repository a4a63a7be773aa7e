//! `refguard why`: what holds an object, and what would end the wait.

mod advice;
mod notes;
mod report;
mod tree;

use std::{collections::HashMap, process::ExitCode};

use clap::Args;
use itertools::Itertools;

use self::{report::Explanation, tree::Explainer};
use crate::{
    api::{Key, Resource, Span},
    cli::{
        object::Object,
        output::{Output, count},
        read::{Home, Scan, Sighting, View},
        session::{Connection, Session},
    },
    compile::Presence,
    decide::Need,
};

/// Show what holds an object, and how to end the wait
#[derive(Args)]
#[command(mut_arg("object", |arg| arg.required(true)))]
#[command(after_help = "Examples:
  refguard why secret/db -n shop
  refguard why namespace/shop     # a teardown that does not finish")]
pub struct Command {
    #[command(flatten)]
    object: Object,
    #[command(flatten)]
    output: Output,
    #[command(flatten)]
    home: Home,
}

impl Command {
    pub async fn execute(self, connection: Connection) -> anyhow::Result<ExitCode> {
        let typed = self.object.parse()?;
        let session = connection.open().await?;
        let mut view = View::open(&session.cluster, &self.home).await?;
        let (resource, key) = typed.resolve(&session, &view.catalog)?;
        let record = view.read_object(resource, &key).await?;

        let is_teardown = resource == Resource::namespaces() && record.is_terminating();
        let inside = if resource == Resource::namespaces() {
            let span = Span::Namespace(key.name.clone());
            let keep = |it: &Sighting| is_teardown || it.record.is_terminating();
            Scan::everything(&session.cluster, &view.catalog, &span, keep).await
        } else {
            Scan::default()
        };
        let (leaving, staying): (Vec<_>, Vec<_>) =
            inside.found.iter().partition(|it| it.record.is_terminating());
        view.read_upstream(leaving.iter().map(|it| &it.key).chain([&key]).cloned().collect()).await;
        let owned = owned_referrers(&session, &view).await;
        let owners: HashMap<_, _> = owned.found.iter().map(|it| (&it.key, it.owners.as_slice())).collect();

        let mut explainer = Explainer::new(&session, &view, owners, is_teardown);
        let (mut subject, _) = explainer.explain(&key, &record);
        if is_teardown {
            subject.notes.extend(teardown_notes(
                &view,
                &staying,
                leaving.is_empty() && inside.unread.is_empty(),
            ));
        }
        let contents = leaving.iter().map(|it| explainer.explain(&it.key, &it.record));
        let contents = contents.filter_map(|(node, is_new)| is_new.then_some(node)).collect();
        let advice = explainer.advice.finish();
        let problems = [view.unread(), inside.unread, owned.unread].concat().into_iter().unique().collect();
        self.output.show(&Explanation { subject, contents, advice, problems })
    }
}

/// The referrers of held objects that have owners, which the index does not keep.
async fn owned_referrers(session: &Session, view: &View) -> Scan {
    let held = view.index.targets(&Span::Cluster).filter(|(_, record)| record.is_held());
    let holders =
        held.flat_map(|(key, _)| view.referrers(key).into_iter().map(move |holder| (key, holder.key)));
    let needs = holders.filter_map(|(target, holder): (&Key, &Key)| {
        let Presence::Served(served) = view.catalog.find(holder.kind, None) else { return None };
        let span = Span::around(if target.namespace.is_empty() { target } else { holder });
        Some(Need { resource: served.resource, span })
    });
    Scan::of(&session.cluster, needs.collect(), |it| !it.owners.is_empty()).await
}

fn teardown_notes(view: &View, staying: &[&Sighting], none_is_leaving: bool) -> Vec<String> {
    let failing = view.catalog.failing_groups.iter().map(|group| {
        format!("Kubernetes cannot finish emptying it while the API group `{group}` does not answer.")
    });
    let rest = match staying.first() {
        Some(first) => Some(format!(
            "Kubernetes has yet to delete {} in it, such as {}.",
            count(staying.len(), "object"),
            first.key
        )),
        None => {
            none_is_leaving.then(|| "It is empty, and waits for Kubernetes' namespace controller.".to_owned())
        }
    };
    failing.chain(rest).collect()
}
