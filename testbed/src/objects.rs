//! Names of kinds and objects, and builders for the objects that every scenario needs.

use std::fmt;

use kube::core::{ApiResource, GroupVersionKind};
use serde_json::{Value, json};

pub const IN_USE: &str = "refguard.io/in-use";
pub const DENY_DELETE: &str = "refguard.io/deny-delete";
pub const HELD: &str = "refguard.io/held";
/// The operator's.
pub const OWN_NAMESPACE: &str = "refguard-system";

pub const CLUSTER_ROLE: Kind = Kind("rbac.authorization.k8s.io/v1", "ClusterRole");
pub const CLUSTER_ROLE_BINDING: Kind = Kind("rbac.authorization.k8s.io/v1", "ClusterRoleBinding");
pub const CONFIG_MAP: Kind = Kind("v1", "ConfigMap");
pub const CRD: Kind = Kind("apiextensions.k8s.io/v1", "CustomResourceDefinition");
pub const DEPLOYMENT: Kind = Kind("apps/v1", "Deployment");
pub const EVENT: Kind = Kind("events.k8s.io/v1", "Event");
pub const LEASE: Kind = Kind("coordination.k8s.io/v1", "Lease");
pub const NAMESPACE: Kind = Kind("v1", "Namespace");
pub const POD: Kind = Kind("v1", "Pod");
pub const POLICY: Kind = Kind("refguard.io/v1alpha1", "ReferencePolicy");
pub const SECRET: Kind = Kind("v1", "Secret");
pub const SERVICE_ACCOUNT: Kind = Kind("v1", "ServiceAccount");

/// An `apiVersion` and a `kind`. The resource name must be the kind's regular English plural.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Kind(pub &'static str, pub &'static str);

impl Kind {
    /// A namespaced object of this kind.
    pub fn at(self, namespace: &str, name: &str) -> Key {
        Key {
            api_version: self.0.into(),
            kind: self.1.into(),
            namespace: namespace.into(),
            name: name.into(),
        }
    }

    /// A cluster-scoped object of this kind.
    pub fn named(self, name: &str) -> Key {
        self.at("", name)
    }

    pub fn plural(self) -> String {
        plural(self.1)
    }

    /// The URL path of the collection, across all namespaces if `namespace` is empty.
    pub fn path(self, namespace: &str) -> String {
        self.at(namespace, "").collection()
    }

    /// `{apiVersion, kind}`, as a policy lists its referrers and targets.
    pub fn json(self) -> Value {
        json!({"apiVersion": self.0, "kind": self.1})
    }

    /// `{apiVersion, kind}` and further `fields`.
    pub fn with(self, fields: Value) -> Value {
        merged(self.json(), fields)
    }

    /// A definition of this kind. `scope` is `Namespaced` or `Cluster`, and `spec` the schema of its spec.
    pub fn crd(self, scope: &str, spec: &Value) -> Value {
        let (group, version) = self.0.split_once('/').expect("a custom kind has a group");
        let schema = json!({"type": "object", "properties": {"spec": spec, "status": free_form()}});
        self.crd_key().with(json!({"spec": {
            "group": group,
            "scope": scope,
            "names": {"kind": self.1, "plural": self.plural()},
            "versions": [{"name": version, "served": true, "storage": true, "schema": {"openAPIV3Schema": schema}}],
        }}))
    }

    pub fn crd_key(self) -> Key {
        CRD.named(&format!("{}.{}", self.plural(), self.0.split('/').next().unwrap_or_default()))
    }
}

/// The name of one object.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Key {
    pub api_version: String,
    pub kind: String,
    /// Empty for a cluster-scoped object.
    pub namespace: String,
    pub name: String,
}

impl Key {
    pub fn of(object: &Value) -> Self {
        let text = |pointer| object.pointer(pointer).and_then(Value::as_str).unwrap_or_default().to_owned();
        Self {
            api_version: text("/apiVersion"),
            kind: text("/kind"),
            namespace: text("/metadata/namespace"),
            name: text("/metadata/name"),
        }
    }

    /// The object of this name with `fields`, which may add to its metadata.
    pub fn with(&self, fields: Value) -> Value {
        let mut object =
            json!({"apiVersion": self.api_version, "kind": self.kind, "metadata": {"name": self.name}});
        if !self.namespace.is_empty() {
            object["metadata"]["namespace"] = json!(self.namespace);
        }
        merged(object, fields)
    }

    /// The object of this name and nothing more.
    pub fn bare(&self) -> Value {
        self.with(json!({}))
    }

    pub fn path(&self) -> String {
        format!("{}/{}", self.collection(), self.name)
    }

    pub fn collection(&self) -> String {
        let root = if self.api_version.contains('/') { "apis" } else { "api" };
        let scope =
            if self.namespace.is_empty() { String::new() } else { format!("/namespaces/{}", self.namespace) };
        format!("/{root}/{}{scope}/{}", self.api_version, plural(&self.kind))
    }
}

impl fmt::Display for Key {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let slash = if self.namespace.is_empty() { "" } else { "/" };
        write!(f, "{} {}{slash}{}", self.kind, self.namespace, self.name)
    }
}

fn plural(kind: &str) -> String {
    ApiResource::from_gvk(&GroupVersionKind::gvk("", "", kind)).plural
}

/// `base` with `more` laid over it: maps merge, and anything else is replaced.
pub fn merged(base: Value, more: Value) -> Value {
    match (base, more) {
        (Value::Object(mut base), Value::Object(more)) => {
            for (key, value) in more {
                let slot = base.entry(key).or_insert(Value::Null);
                *slot = merged(slot.take(), value);
            }
            Value::Object(base)
        }
        (_, more) => more,
    }
}

/// A schema that admits any object.
pub fn free_form() -> Value {
    json!({"type": "object", "x-kubernetes-preserve-unknown-fields": true})
}

/// A policy spec with one referrer kind, one path and one target kind.
pub fn spec(referrer: Kind, path: &str, target: Kind) -> Value {
    json!({"referrers": [referrer.json()], "references": [{"targets": [target.json()], "paths": [path]}]})
}

/// A Pod spec that mounts these Secrets.
pub fn pod_spec(secrets: &[&str]) -> Value {
    let volume = |(i, name)| json!({"name": format!("v{i}"), "secret": {"secretName": name}});
    let volumes: Vec<_> = secrets.iter().enumerate().map(volume).collect();
    json!({"containers": [{"name": "app", "image": "app"}], "volumes": volumes})
}

/// The items of a JSON array; none for anything else.
pub fn items(array: &Value) -> &[Value] {
    array.as_array().map_or(&[], Vec::as_slice)
}

/// The strings in a JSON array.
pub fn strings(array: &Value) -> impl Iterator<Item = &str> {
    items(array).iter().filter_map(Value::as_str)
}

pub fn finalizers(object: &Value) -> Vec<&str> {
    strings(&object["metadata"]["finalizers"]).collect()
}

pub fn is_protected(object: &Value) -> bool {
    finalizers(object).contains(&IN_USE)
}

pub fn is_terminating(object: &Value) -> bool {
    !object["metadata"]["deletionTimestamp"].is_null()
}

pub fn is_marked_held(object: &Value) -> bool {
    object["metadata"]["labels"][HELD] == "true"
}

/// What a held object says that it waits for, or nothing.
pub fn held_by(object: &Value) -> &str {
    object["metadata"]["annotations"]["refguard.io/held-by"].as_str().unwrap_or_default()
}

/// The status condition of this type, or null.
pub fn condition<'a>(object: &'a Value, name: &str) -> &'a Value {
    items(&object["status"]["conditions"]).iter().find(|found| found["type"] == name).unwrap_or(&Value::Null)
}
