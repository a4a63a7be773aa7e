//! A control plane with refguard installed, and the ways in which a test acts on it.

use std::{ops::Deref, path::Path};

use serde_json::{Value, json};
use testbed::{
    Cluster, Key, Kind, OPERATOR_USERS, Operator, Options, Output, Process,
    objects::{POD, POLICY, SECRET, pod_spec},
    proxy::Proxy,
};

use super::{base_rules, refguard};

/// Dereferences to its [`Cluster`]; `world.api` is the administrator's client, which returns errors.
pub struct World {
    cluster: Cluster,
}

impl Deref for World {
    type Target = Cluster;

    fn deref(&self) -> &Cluster {
        &self.cluster
    }
}

impl World {
    /// The CRD is installed and the operator's user may do anything. No operator runs yet.
    pub fn start() -> Self {
        Self::with(Options::default())
    }

    pub fn with(options: Options) -> Self {
        let world = Self::bare(options);
        world.install(refguard()).unwrap();
        world
    }

    /// A control plane with nothing of refguard in it.
    pub fn bare(options: Options) -> Self {
        Self { cluster: Cluster::start(options).unwrap() }
    }

    /// Runs `refguard run ARGS` until the result is dropped, and waits for it to be ready.
    #[track_caller]
    pub fn operator(&self, args: &[&str]) -> Operator {
        self.operator_at(&self.kubeconfig_of(OPERATOR_USERS[0]), args)
    }

    /// An operator behind a fault proxy.
    #[track_caller]
    pub fn proxied_operator(&self) -> (Proxy, Operator) {
        let proxy = self.proxy();
        let operator = self.operator_at(proxy.kubeconfig(), &[]);
        (proxy, operator)
    }

    #[track_caller]
    pub fn operator_at(&self, kubeconfig: &Path, args: &[&str]) -> Operator {
        let operator = self.spawn_operator(kubeconfig, args);
        operator.ready().unwrap();
        operator
    }

    /// An operator that need not become ready.
    #[track_caller]
    pub fn spawn_operator(&self, kubeconfig: &Path, args: &[&str]) -> Operator {
        Operator::spawn(self, refguard(), kubeconfig, args).unwrap()
    }

    /// A fault proxy that forwards as the operator's user.
    #[track_caller]
    pub fn proxy(&self) -> Proxy {
        Proxy::start(self, OPERATOR_USERS[0]).unwrap()
    }

    /// Runs the garbage collector and the namespace controller until the result is dropped.
    /// Define custom kinds first: the collector looks for new ones only every 30 s.
    pub fn collectors(&self) -> Process {
        self.controllers(&["garbage-collector-controller", "namespace-controller"]).unwrap()
    }

    /// Narrows the operator's rights to the base rules and these.
    pub fn restrict_operator(&self, rules: &[Value]) {
        self.grant("refguard", &json!([rules, &base_rules()].concat())).unwrap();
    }

    /// Runs `refguard ARGS` as the administrator.
    pub fn cli(&self, args: &[&str]) -> Output {
        Output::of(self.sandbox().command(refguard()).args(args))
    }

    /// Runs kubectl, which must succeed, and returns its output.
    #[track_caller]
    pub fn kubectl(&self, args: &[&str]) -> String {
        self.try_kubectl(args).unwrap().ok().unwrap()
    }

    /// Sets a label, or removes it.
    #[track_caller]
    pub fn label(&self, key: &Key, label: &str, value: Option<&str>) {
        self.patch(key, &json!({"metadata": {"labels": {label: value}}}));
    }

    /// Applies `refguard manifests NAME`: `admission` or a preset.
    #[track_caller]
    pub fn manifest(&self, name: &str) {
        self.apply_manifest(refguard(), name).unwrap();
    }

    /// Creates or updates. Fields that an earlier call set and this one omits are removed.
    #[track_caller]
    pub fn apply(&self, object: &Value) -> Key {
        self.api.apply(object).unwrap();
        Key::of(object)
    }

    /// Applies an object that has only a `spec`.
    #[track_caller]
    pub fn put(&self, key: &Key, spec: Value) -> Key {
        let mut object = key.bare();
        object["spec"] = spec;
        self.apply(&object)
    }

    /// The object, which must exist.
    #[track_caller]
    pub fn get(&self, key: &Key) -> Value {
        let Some(object) = self.api.get(key).unwrap() else { panic!("{key} is gone") };
        object
    }

    #[track_caller]
    pub fn exists(&self, key: &Key) -> bool {
        self.api.get(key).unwrap().is_some()
    }

    /// A JSON merge patch.
    #[track_caller]
    pub fn patch(&self, key: &Key, patch: &Value) {
        self.api.patch(key, patch).unwrap();
    }

    #[track_caller]
    pub fn set_finalizers(&self, key: &Key, finalizers: &[&str]) {
        self.patch(key, &json!({"metadata": {"finalizers": finalizers}}));
    }

    /// Makes `owner` the controller of `dependent`, and has a foreground deletion wait for it.
    #[track_caller]
    pub fn set_owner(&self, dependent: &Key, owner: &Key) {
        let reference = json!({
            "apiVersion": owner.api_version, "kind": owner.kind, "name": owner.name,
            "uid": self.get(owner)["metadata"]["uid"], "controller": true, "blockOwnerDeletion": true,
        });
        self.patch(dependent, &json!({"metadata": {"ownerReferences": [reference]}}));
    }

    /// Asks for the deletion, and does not wait for it.
    #[track_caller]
    pub fn delete(&self, key: &Key) {
        self.api.delete(key).unwrap();
    }

    #[track_caller]
    pub fn namespace<'a>(&self, name: &'a str) -> &'a str {
        self.api.namespace(name).unwrap();
        name
    }

    #[track_caller]
    pub fn secret(&self, namespace: &str, name: &str) -> Key {
        self.apply(&SECRET.at(namespace, name).bare())
    }

    /// A Pod that mounts these Secrets.
    #[track_caller]
    pub fn pod(&self, namespace: &str, name: &str, secrets: &[&str]) -> Key {
        self.put(&POD.at(namespace, name), pod_spec(secrets))
    }

    /// Installs a namespaced custom kind with a free-form spec.
    #[track_caller]
    pub fn define(&self, kind: Kind) {
        self.api.define(kind).unwrap();
    }

    #[track_caller]
    pub fn define_crd(&self, crd: &Value) {
        self.api.established(&self.apply(crd)).unwrap();
    }

    /// Applies a policy and waits until it is Ready. For one that will not be, use [`Self::put`].
    #[track_caller]
    pub fn policy(&self, name: &str, spec: Value) -> Key {
        let policy = self.put(&POLICY.named(name), spec);
        self.ready(&policy);
        policy
    }
}
