//! Kinds, policies and rights that many tests use.

use std::collections::BTreeSet;

use serde_json::{Value, json};
use testbed::{
    Kind,
    objects::{POD, SECRET, items, spec, strings},
};

/// Free-form custom kinds, for [`World::define`](super::World::define).
pub const APP: Kind = Kind("test.example/v1", "App");
pub const WIDGET: Kind = Kind("test.example/v1", "Widget");

/// Another controller's finalizer.
pub const FOREIGN: &str = "test.example/cleanup";

/// A policy spec under which Pods hold the Secrets that they mount.
pub fn pods_hold_secrets() -> Value {
    spec(POD, "spec.volumes[*].secret.secretName", SECRET)
}

/// An RBAC rule. `resources` and `verbs` are separated by spaces.
pub fn rule(group: &str, resources: &str, verbs: &str) -> Value {
    let words = |text: &str| text.split(' ').map(str::to_owned).collect::<Vec<_>>();
    json!({"apiGroups": [group], "resources": words(resources), "verbs": words(verbs)})
}

/// Each right that a role gives, however its rules group them.
pub fn rights(role: &Value) -> BTreeSet<String> {
    let mut rights = BTreeSet::new();
    for rule in items(&role["rules"]) {
        let all = |field| strings(&rule[field]).collect::<Vec<_>>();
        for (group, resource, verb) in itertools::iproduct!(all("apiGroups"), all("resources"), all("verbs"))
        {
            rights.insert(format!("{verb} {resource}.{group} {}", rule["resourceNames"]));
        }
    }
    rights
}

/// What the operator needs before any policy adds its kinds.
pub fn base_rules() -> Vec<Value> {
    let admission = "admissionregistration.k8s.io";
    vec![
        rule("refguard.io", "referencepolicies", "list watch patch"),
        rule("refguard.io", "referencepolicies/status", "patch"),
        rule("events.k8s.io", "events", "create"),
        rule("", "namespaces", "list watch"),
        rule("apiextensions.k8s.io", "customresourcedefinitions", "get list watch"),
        rule("apiregistration.k8s.io", "apiservices", "list watch"),
        rule("rbac.authorization.k8s.io", "clusterroles", "list watch"),
        rule(admission, "validatingadmissionpolicies", "list watch"),
        rule(admission, "validatingadmissionpolicybindings", "list watch create patch delete"),
        rule("coordination.k8s.io", "leases", "get create update"),
    ]
}
