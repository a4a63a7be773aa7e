//! Writes to objects that others own. Each one applies only to the very version that was read.

use http::Method;
use kube::core::PartialObjectMeta;
use serde::de::{DeserializeOwned, IgnoredAny};
use serde_json::{Value, json};

use super::{Call, Cluster, Error, call::METADATA, url};
use crate::{
    api::{
        Key, Resource, Version,
        marks::{FOREGROUND, Marks, ORPHAN},
    },
    extract::Record,
};

/// One version of one object.
#[derive(Clone, Debug)]
pub struct Precondition {
    url: String,
    uid: String,
    version: Version,
    finalizers: Vec<String>,
}

impl Precondition {
    pub fn of(resource: Resource, key: &Key, record: &Record) -> Self {
        let url = url(resource, &key.namespace, &key.name);
        Self {
            url,
            uid: record.uid.to_string(),
            version: record.version.clone(),
            finalizers: record.finalizers.to_vec(),
        }
    }

    pub fn of_object<K>(object: &K) -> Self
    where
        K: kube::Resource<DynamicType = (), Scope = kube::core::ClusterResourceScope>,
    {
        let metadata = object.meta().clone();
        Self {
            url: url(Resource::of::<K>(), "", &metadata.name.unwrap_or_default()),
            uid: metadata.uid.unwrap_or_default(),
            version: Version::of(object),
            finalizers: metadata.finalizers.unwrap_or_default(),
        }
    }

    /// A merge patch that fails on any other version.
    pub fn patch(&self, subresource: &str, mut patch: Value) -> Call {
        patch["metadata"]["uid"] = self.uid.as_str().into();
        patch["metadata"]["resourceVersion"] = self.version.as_str().into();
        Call::with_body(Method::PATCH, format!("{}{subresource}", self.url), &patch)
            .query("fieldManager", "refguard")
    }
}

impl Cluster {
    /// Merges `metadata` into the object's own. The reply has no more than metadata either.
    pub async fn patch_metadata<T: DeserializeOwned>(
        &self,
        object: &Precondition,
        metadata: Value,
    ) -> Result<T, Error> {
        self.call(object.patch("", json!({"metadata": metadata})).accept(METADATA)).await
    }

    pub async fn set_finalizers(&self, object: &Precondition, finalizers: Vec<String>) -> Result<(), Error> {
        let reply: PartialObjectMeta = self.patch_metadata(object, json!({"finalizers": finalizers})).await?;
        let kept = Marks::of(&reply.metadata.finalizers.unwrap_or_default());
        if kept.covers(Marks::of(&finalizers)) { Ok(()) } else { Err(Error::Undone) }
    }

    pub async fn delete(&self, object: &Precondition) -> Result<(), Error> {
        // By default a Job leaves its Pods behind. But any policy named here overrides the object's own.
        let has_its_own = object.finalizers.iter().any(|it| [ORPHAN, FOREGROUND].contains(&it.as_str()));
        let options = json!({
            "preconditions": {"uid": object.uid, "resourceVersion": object.version},
            "propagationPolicy": (!has_its_own).then_some("Background"),
        });
        // Metadata only, because the reply can be the object itself.
        let call = Call::with_body(Method::DELETE, object.url.clone(), &options).accept(METADATA);
        self.call(call).await.map(|_: IgnoredAny| ())
    }

    /// Server-side apply of an object that is refguard's own.
    pub async fn apply(
        &self,
        resource: Resource,
        name: &str,
        object: &impl serde::Serialize,
    ) -> Result<(), Error> {
        let call = Call::with_body(Method::PATCH, url(resource, "", name), object)
            .content_type("application/apply-patch+yaml");
        self.call(call.query("fieldManager", "refguard").query("force", "true")).await.map(|_: IgnoredAny| ())
    }
}
