//! The four writes that the operator makes to targets.

use std::time::Instant;

use serde::de::IgnoredAny;
use serde_json::json;

use super::recall::Recall;
use crate::{
    api::{
        Key, Name, Resource,
        marks::{HELD, HELD_BY, Marks},
    },
    cluster::{Cluster, Error, Precondition},
    decide::Basis,
    extract::Record,
    operator::{Context, events::Subject},
};

/// Each lane has calls of its own, so protecting never waits for a release, nor that for a label.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Lane {
    Protect,
    Release,
    Label,
}

impl Lane {
    pub const ALL: [Self; 3] = [Self::Protect, Self::Release, Self::Label];

    /// Its calls in flight for one kind in one namespace.
    pub fn width(self) -> usize {
        if self == Self::Label { 1 } else { 16 }
    }
}

#[derive(Clone, Debug)]
pub(super) enum Action {
    Protect(Marks),
    /// Leaves only these marks.
    Release(Marks),
    /// For this policy.
    Delete(Name),
    /// Says what it waits for, or stops saying so.
    Label(Option<String>),
}

impl Action {
    pub fn lane(&self) -> Lane {
        match self {
            Self::Protect(_) => Lane::Protect,
            Self::Release(_) | Self::Delete(_) => Lane::Release,
            Self::Label(_) => Lane::Label,
        }
    }

    pub fn verb(&self) -> &'static str {
        match self {
            Self::Protect(_) => "protect",
            Self::Release(_) => "release",
            Self::Delete(_) => "delete",
            Self::Label(_) => "label",
        }
    }
}

/// What to do about a target now.
pub(super) enum Step {
    /// There is nothing to do until the verdict changes.
    Rest,
    Wait(Instant),
    /// With a basis, only once that is confirmed.
    Act(Action, Option<Basis>),
}

impl Step {
    pub fn not_before(self, earliest: Instant, now: Instant) -> Self {
        if now < earliest { Self::Wait(earliest) } else { self }
    }
}

/// An action on one version of one target.
pub(in crate::operator) struct Write {
    pub(super) action: Action,
    pub resource: Resource,
    pub key: Key,
    pub record: Record,
    pub due_since: Instant,
    /// People were told that its deletion waits.
    pub ends_a_hold: bool,
    pub(super) recall: Recall,
}

impl Write {
    pub(super) async fn perform(&self, context: &Context) -> Result<(), Error> {
        tokio::select! {
            biased;
            () = self.recall.signalled() => Err(Error::Recalled),
            outcome = self.send(&context.cluster) => outcome.map(|()| self.report(context)),
        }
    }

    async fn send(&self, cluster: &Cluster) -> Result<(), Error> {
        let object = Precondition::of(self.resource, &self.key, &self.record);
        match &self.action {
            Action::Protect(marks) | Action::Release(marks) => {
                cluster.set_finalizers(&object, marks.applied_to(&self.record.finalizers)).await
            }
            Action::Delete(_) => cluster.delete(&object).await,
            Action::Label(text) => label(cluster, &object, text.as_deref()).await,
        }
    }

    fn report(&self, Context { metrics, events, .. }: &Context) {
        tracing::debug!(object = %self.key, action = self.action.verb(), "written");
        let subject = Subject { resource: self.resource, key: &self.key, uid: &self.record.uid };
        let took = self.due_since.elapsed().as_secs_f64();
        match &self.action {
            Action::Protect(_) => metrics.protect_seconds.observe(took),
            Action::Release(_) => {
                metrics.release_seconds.observe(took);
                if self.ends_a_hold {
                    let cause =
                        if self.record.skip { "It has opted out" } else { "Nothing holds it any more" };
                    events.normal(&subject, "Released", &format!("{cause}, so its deletion goes ahead."));
                }
            }
            Action::Delete(policy) => {
                events.normal(
                    &subject,
                    "Deleted",
                    &format!("Nothing referred to it, so policy {policy} deleted it."),
                );
            }
            Action::Label(_) => {}
        }
    }
}

async fn label(cluster: &Cluster, object: &Precondition, text: Option<&str>) -> Result<(), Error> {
    let labels = json!({HELD: text.map(|_| "true")});
    let both = json!({"labels": labels, "annotations": {HELD_BY: text}});
    let Err(error) = cluster.patch_metadata::<IgnoredAny>(object, both).await else { return Ok(()) };
    // Its annotations may be full. The label matters more: the admission policy goes by it.
    if error.is_invalid() {
        cluster.patch_metadata::<IgnoredAny>(object, json!({"labels": labels})).await?;
    }
    Err(error)
}
