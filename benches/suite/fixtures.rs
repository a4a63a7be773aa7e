//! The objects and policies that the sections load.

use std::sync::LazyLock;

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use testbed::{
    Key, Kind,
    objects::{POD, POLICY, SECRET, merged, spec},
};

/// The namespace of whatever needs only one.
pub const HOME: &str = "shop";

pub const CLAIM: Kind = Kind("v1", "PersistentVolumeClaim");
pub const APP: Kind = Kind("bench.example/v1", "App");

pub const WORKLOADS: &str = include_str!("../../config/policies/workloads.yaml");

/// A referrer, and the target that it names.
pub struct Pair {
    pub referrer: Value,
    pub target: Value,
}

impl Pair {
    /// A Pod in [`HOME`] and a claim, both of this number.
    pub fn claimed(number: usize) -> Self {
        let name = format!("data-{number:06}");
        let spec = json!({"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}});
        Self {
            referrer: pod(HOME, number, [json!({"persistentVolumeClaim": {"claimName": name}})]),
            target: CLAIM.at(HOME, &name).with(json!({"spec": spec})),
        }
    }

    /// A Pod and a Secret, both of this number.
    pub fn mounted(namespace: &str, number: usize) -> Self {
        Self { referrer: pod(namespace, number, [mount(number)]), target: secret(namespace, number) }
    }

    pub fn target_key(&self) -> Key {
        Key::of(&self.target)
    }
}

pub fn pod_name(number: usize) -> String {
    format!("checkout-api-7d9f8b6c5d-{number:06}")
}

pub fn secret_name(number: usize) -> String {
    format!("checkout-api-credentials-{number:06}")
}

/// A Pod of about 6 KB, with a volume for each of these sources.
pub fn pod(namespace: &str, number: usize, sources: impl IntoIterator<Item = Value>) -> Value {
    static TEMPLATE: LazyLock<Value> =
        LazyLock::new(|| serde_saphyr::from_str(include_str!("pod.yaml")).expect("pod.yaml is YAML"));
    let mut pod = POD.at(namespace, &pod_name(number)).with(TEMPLATE.clone());
    let volumes =
        sources.into_iter().enumerate().map(|(i, source)| merged(source, json!({"name": format!("v{i}")})));
    pod["spec"]["volumes"].as_array_mut().expect("pod.yaml has volumes").splice(..0, volumes);
    pod
}

/// The volume source for a Secret.
pub fn mount(secret: usize) -> Value {
    json!({"secret": {"secretName": secret_name(secret)}})
}

pub fn secret(namespace: &str, number: usize) -> Value {
    SECRET.at(namespace, &secret_name(number)).with(json!({
        "metadata": {"labels": {"app.kubernetes.io/part-of": "shop"}, "annotations": {"owner": "payments"}},
        "stringData": {"password": "x".repeat(256)},
    }))
}

/// A policy with one referrer kind, one path and one target kind.
pub fn policy(name: &str, referrer: Kind, path: &str, target: Kind) -> Value {
    POLICY.named(name).with(json!({"spec": spec(referrer, path, target)}))
}

/// The job of Kubernetes' claim protection.
pub fn claims_policy() -> Value {
    policy("claims", POD, "spec.volumes[*].persistentVolumeClaim.claimName", CLAIM)
}

pub fn workloads_policy() -> Value {
    let documents: Vec<Value> = serde_saphyr::from_multiple(WORKLOADS).expect("the preset is YAML");
    documents.into_iter().find(|it| it["kind"] == POLICY.1).expect("the preset has a policy")
}

/// Equal namespaces of Pods that mount Secrets. Every Secret is mounted.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Layout {
    pub namespaces: usize,
    pub pods_each: usize,
    pub secrets_each: usize,
    /// How many Secrets a Pod mounts.
    pub mounts: usize,
}

impl Layout {
    /// One Secret for every three Pods, and three in each Pod.
    pub fn of(pods: usize, namespaces: usize) -> Self {
        let namespaces = namespaces.max(1);
        let pods_each = pods.div_ceil(namespaces);
        Self { namespaces, pods_each, secrets_each: pods_each.div_ceil(3), mounts: 3 }
    }

    pub fn namespace(number: usize) -> String {
        format!("team-{number:04}")
    }

    pub fn pod_count(self) -> usize {
        self.namespaces * self.pods_each
    }

    pub fn secret_count(self) -> usize {
        self.namespaces * self.secrets_each
    }

    /// The namespace and number of `each` objects in every namespace, in the order of a list.
    pub fn places(self, each: usize) -> impl Iterator<Item = (String, usize)> {
        (0..self.namespaces).flat_map(move |ns| (0..each).map(move |number| (Self::namespace(ns), number)))
    }

    /// The numbers of the Secrets that a Pod mounts.
    pub fn mounted_by(self, pod: usize) -> impl Iterator<Item = usize> {
        (0..self.mounts).map(move |mount| (pod * self.mounts + mount) % self.secrets_each)
    }

    pub fn pods(self) -> impl Iterator<Item = Value> {
        self.places(self.pods_each)
            .map(move |(ns, number)| pod(&ns, number, self.mounted_by(number).map(mount)))
    }

    pub fn secret_keys(self) -> Vec<Key> {
        self.places(self.secrets_each)
            .map(|(namespace, number)| SECRET.at(&namespace, &secret_name(number)))
            .collect()
    }

    pub fn secrets(self) -> impl Iterator<Item = Value> {
        self.places(self.secrets_each).map(|(namespace, number)| secret(&namespace, number))
    }
}

impl std::fmt::Display for Layout {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let (pods, secrets) = (self.pod_count(), self.secret_count());
        let plural = if self.namespaces == 1 { "" } else { "s" };
        write!(f, "{pods} Pods and {secrets} Secrets in {} namespace{plural}", self.namespaces)
    }
}
