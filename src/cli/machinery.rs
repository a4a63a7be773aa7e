//! refguard's own objects, as opposed to those that it protects: policies, their roles, and the
//! admission bindings. An uninstall waits for them, or clears them away.

use anyhow::Context;
use http::Method;
use k8s_openapi::api::admissionregistration::v1::ValidatingAdmissionPolicyBinding;
use serde::de::IgnoredAny;

use crate::{
    api::{
        Key, Resource,
        marks::{DENY_DELETE_RULE, DRAIN, KEEP_FINALIZER_RULE, WARN_DELETE_RULE},
    },
    cluster::{Call, Cluster, url},
    extract::Record,
};

const BINDINGS: [&str; 3] = [DENY_DELETE_RULE, WARN_DELETE_RULE, KEEP_FINALIZER_RULE];

/// Whether it is one of them, and still at work.
pub fn is_machinery(key: &Key, record: &Record) -> bool {
    is_our_binding(key) || record.finalizers.iter().any(|name| name == DRAIN)
}

pub fn is_our_binding(key: &Key) -> bool {
    BINDINGS.contains(&key.name.as_str())
        && key.kind == Resource::of::<ValidatingAdmissionPolicyBinding>().kind
}

/// Deletes a cluster-scoped object of refguard's own, at whatever version.
pub async fn remove(cluster: &Cluster, resource: Resource, key: &Key) -> anyhow::Result<()> {
    let call = Call::with_body(Method::DELETE, url(resource, "", &key.name), &serde_json::json!({}));
    match cluster.call::<IgnoredAny>(call).await {
        Err(error) if error.code() != Some(404) => Err(error).with_context(|| format!("cannot delete {key}")),
        _ => Ok(()),
    }
}
