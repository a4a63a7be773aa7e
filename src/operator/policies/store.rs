//! The one place that writes to a policy: its drain finalizer and its status, in the order that
//! lets a crash between any two writes strand nothing.

use std::time::Duration;

use kube::ResourceExt;
use serde_json::json;

use super::{Case, Outcome, spawn};
use crate::{
    api::{
        Key, PolicyStatus, ReferencePolicy, Resource,
        marks::{DRAIN, with_finalizer},
    },
    cluster::{Error, Precondition},
    decide::Census,
    operator::{Context, events::Subject, retry::Retry},
};

const LONGEST_RETRY: Duration = Duration::from_secs(3);

#[derive(Default)]
pub(super) struct Store {
    retry: Retry,
}

impl Store {
    pub fn tend(&mut self, Case { scene, object, .. }: &Case<'_>, status: &PolicyStatus, census: &Census) {
        // The finalizer comes before the first guarded kind, and goes after the last.
        let guards =
            !object.guarded_kinds().is_empty() || status.guarded_kinds.iter().flatten().next().is_some();
        let finalizers = with_finalizer(object.finalizers(), DRAIN, guards);
        let call = if finalizers != object.finalizers() && !(guards && object.is_deleted()) {
            Precondition::of_object(*object).patch("", json!({"metadata": {"finalizers": finalizers}}))
        } else if object.status.as_ref() != Some(status) {
            Precondition::of_object(*object).patch("/status", json!({"status": status}))
        } else {
            return;
        };
        if self.retry.begin(scene.now) {
            let (before, ignored) = ((*object).clone(), census.first_ignored.clone());
            spawn(scene.context, object, |context| async move {
                let outcome = context.cluster.call::<Box<ReferencePolicy>>(call).await;
                if let Ok(after) = &outcome {
                    announce(&context, &before, after, ignored.as_ref());
                }
                Outcome::Stored(outcome)
            });
        }
    }

    pub fn finish(&mut self, name: &str, failure: Option<&Error>) {
        let Some(error) = failure else { return self.retry.succeed() };
        if !error.is_overtaken() {
            tracing::warn!(policy = name, %error, "cannot write to the policy");
        }
        self.retry.back_off(LONGEST_RETRY);
    }
}

/// Raises an event for each turn for the worse.
fn announce(
    context: &Context,
    before: &ReferencePolicy,
    after: &ReferencePolicy,
    example: Option<&(Key, Key)>,
) {
    let resource = Resource::of::<ReferencePolicy>();
    let (key, uid) = (Key::new(resource.kind, "", &after.name_any()), after.uid().unwrap_or_default());
    let subject = Subject { resource, key: &key, uid: &uid };
    let changed = |name| {
        let gist = |object: &ReferencePolicy| {
            object.condition(name).map(|it| (it.status.clone(), it.reason.clone(), it.observed_generation))
        };
        after.condition(name).filter(|_| gist(before) != gist(after))
    };
    match changed("Ready") {
        Some(ready) if ready.status == "False" => {
            context.events.warning(&subject, &ready.reason, &ready.message);
        }
        Some(ready) if ready.status == "True" => tracing::info!(object = %key, "Ready"),
        _ => {}
    }
    if let Some(degraded) = changed("Degraded").filter(|degraded| degraded.status == "True") {
        context.events.warning(&subject, "Degraded", &degraded.message);
    }
    let ignored = |object: &ReferencePolicy| object.status.as_ref().map_or(0, |status| status.counts.ignored);
    if let Some((referrer, target)) = example.filter(|_| ignored(after) > ignored(before)) {
        let note = format!(
            "{referrer} names {target} in another namespace, which protects nothing ({} such references in all). \
             `crossNamespace: Allow` makes them count.",
            ignored(after)
        );
        context.events.warning(&subject, "ReferenceIgnored", &note);
    }
}
