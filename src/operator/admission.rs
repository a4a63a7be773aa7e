//! Binds the fixed ValidatingAdmissionPolicies to the guarded kinds, so that no other kind pays for them.

use std::{
    collections::{BTreeSet, HashMap},
    time::{Duration, Instant},
};

use itertools::Itertools;
use k8s_openapi::api::admissionregistration::v1::{
    ValidatingAdmissionPolicy, ValidatingAdmissionPolicyBinding,
};
use kube::core::PartialObjectMeta;
use serde_json::{Value, json};

use super::{Context, Policies, Scene, mirror::Mirror, retry::Retry};
use crate::{
    api::{
        Kind, Resource,
        marks::{DENY_DELETE_RULE, KEEP_FINALIZER_RULE, WARN_DELETE_RULE},
    },
    cluster::{Error, Precondition},
    index::{Health, Policy, Update},
};

type Rule = PartialObjectMeta<ValidatingAdmissionPolicy>;
type Binding = ValidatingAdmissionPolicyBinding;

/// Each admission policy, with the operation that it looks at and what a violation does.
const RULES: [(&str, &str, &str); 3] = [
    (DENY_DELETE_RULE, "DELETE", "Deny"),
    (WARN_DELETE_RULE, "DELETE", "Warn"),
    (KEEP_FINALIZER_RULE, "UPDATE", "Deny"),
];
const LABEL: (&str, &str) = ("app.kubernetes.io/name", "refguard");
/// The API server reloads admission policies once a second.
const TAKES_EFFECT: Duration = Duration::from_millis(1200);
const LONGEST_RETRY: Duration = Duration::from_secs(4);

pub(super) enum Message {
    Rules(Box<Update<Rule>>),
    Bindings(Box<Update<Binding>>),
    Written(&'static str, Result<(), Error>),
}

/// Whether a delete under Deny is refused.
pub(super) enum Denial {
    Active,
    Pending,
    /// With the cause and the fix.
    Missing(String),
}

#[derive(Default)]
pub(super) struct Admission {
    rules: Mirror<Rule>,
    bindings: Mirror<Binding>,
    writes: HashMap<&'static str, Retry>,
    /// Why the last write of the Deny binding failed.
    failure: Option<Error>,
    denied_since: HashMap<Kind, Instant>,
}

impl Admission {
    pub fn start(context: &Context) -> Self {
        let ours = || Some(format!("{}={}", LABEL.0, LABEL.1));
        context.mirror(ours(), Message::Rules);
        context.mirror(ours(), Message::Bindings);
        Self::default()
    }

    pub fn handle(&mut self, message: Message) {
        match message {
            Message::Rules(update) => self.rules.apply(*update),
            Message::Bindings(update) => self.bindings.apply(*update),
            Message::Written(name, outcome) => {
                if let Err(error) = &outcome {
                    tracing::warn!(binding = name, %error, "cannot write the admission binding");
                }
                if name == DENY_DELETE_RULE {
                    self.failure = outcome.err();
                }
                // Also after a success, which leaves the watch time to show it.
                self.writes.entry(name).or_default().back_off(LONGEST_RETRY);
            }
        }
    }

    pub fn denial(&self, kinds: &BTreeSet<Kind>) -> Denial {
        for health in [&self.rules.health, &self.bindings.health] {
            if let Health::Failed(failure) = health {
                return Denial::Missing(format!("admission policies cannot be read: {}", failure.message));
            }
        }
        if self.rules.is_synced() && !self.rules.objects.contains_key(DENY_DELETE_RULE) {
            return Denial::Missing("run `refguard manifests admission | kubectl apply -f -`".to_owned());
        }
        if kinds
            .iter()
            .all(|kind| self.denied_since.get(kind).is_some_and(|since| since.elapsed() > TAKES_EFFECT))
        {
            return Denial::Active;
        }
        self.failure.as_ref().map_or(Denial::Pending, |error| {
            Denial::Missing(format!("cannot bind {DENY_DELETE_RULE}: {error}"))
        })
    }

    pub fn tend(&mut self, scene: &Scene<'_>, policies: &Policies) {
        if !self.rules.is_synced() || !self.bindings.is_synced() || !policies.are_known() {
            return;
        }
        for (name, operation, action) in RULES {
            let (rule, actual) = (self.rules.objects.get(name), self.bindings.objects.get(name));
            let served = scene.index.policies().iter().filter(|_| rule.is_some());
            let served = served.filter(|it| name != DENY_DELETE_RULE || policies.denies(&it.name));
            let resources: BTreeSet<_> = served.clone().flat_map(|it| it.guarded_resources.clone()).collect();
            let named = resources.iter().map(|it| (it.kind.group(), it.plural.as_str()));
            // Until a guarded kind's resource is known, any that is bound in its group could be the one.
            let unresolved = served.flat_map(Policy::unresolved_kinds).collect_vec();
            let kept =
                matched_by(actual).filter(|(group, _)| unresolved.iter().any(|it| it.group() == *group));
            let matched: BTreeSet<_> = named.chain(kept).collect();
            let wanted =
                rule.filter(|_| !matched.is_empty()).map(|it| binding(it, &matched, operation, action));
            let is_right = wanted.as_ref().map(|it| &it["spec"]) == actual.map(|it| json!(it.spec)).as_ref();
            if name == DENY_DELETE_RULE && (is_right || actual.is_none()) {
                let bound = resources.iter().filter(|_| is_right).map(|resource| resource.kind);
                self.denied_since =
                    bound.map(|kind| (kind, *self.denied_since.get(&kind).unwrap_or(&scene.now))).collect();
            }
            let retry = self.writes.entry(name).or_default();
            if is_right {
                retry.hurry();
            } else if scene.authority.leads && retry.begin(scene.now) {
                let actual = actual.map(Precondition::of_object);
                scene.context.spawn(|Context { cluster, .. }| async move {
                    let outcome = match (wanted, actual) {
                        (Some(wanted), _) => cluster.apply(Resource::of::<Binding>(), name, &wanted).await,
                        // A binding with no rules would match everything.
                        (None, Some(actual)) => cluster.delete(&actual).await,
                        (None, None) => Ok(()),
                    };
                    Message::Written(name, outcome)
                });
            }
        }
    }
}

/// The group and plural in each rule of a binding.
fn matched_by(binding: Option<&Binding>) -> impl Iterator<Item = (&str, &str)> {
    let rules = binding.and_then(|it| it.spec.as_ref()?.match_resources.as_ref()?.resource_rules.as_ref());
    rules.into_iter().flatten().filter_map(|rule| {
        Some((rule.api_groups.as_ref()?.first()?.as_str(), rule.resources.as_ref()?.first()?.as_str()))
    })
}

/// Written out with the API server's defaults, so that it compares equal to what is stored.
fn binding(rule: &Rule, matched: &BTreeSet<(&str, &str)>, operation: &str, action: &str) -> Value {
    let rules = matched.iter().map(|(group, plural)| {
        json!({
            "operations": [operation],
            "apiGroups": [group],
            "apiVersions": ["*"],
            "resources": [plural],
            "scope": "*",
        })
    });
    let (name, api_version) = (&rule.metadata.name, Resource::of::<Binding>().api_version());
    json!({
        "apiVersion": api_version,
        "kind": "ValidatingAdmissionPolicyBinding",
        "metadata": {
            "name": name,
            "labels": {LABEL.0: LABEL.1},
            // So it goes with its policy, even if the operator has gone first.
            "ownerReferences": [
                {"apiVersion": api_version, "kind": "ValidatingAdmissionPolicy", "name": name, "uid": rule.metadata.uid},
            ],
        },
        "spec": {
            "policyName": name,
            "validationActions": [action],
            "matchResources": {
                "matchPolicy": "Equivalent",
                "namespaceSelector": {},
                "objectSelector": {},
                "resourceRules": rules.collect::<Vec<_>>(),
            },
        },
    })
}
