//! What a list or watch asks for, and what it makes of each object.

use std::{marker::PhantomData, sync::Arc};

use serde::{Deserialize, de::DeserializeOwned};

use crate::{
    api::{Key, Resource, Version},
    extract::{Reader, Record, Undecodable},
};

pub trait Decode: Send + Sync + 'static {
    type Item: Send + 'static;

    fn resource(&self) -> Resource;
    fn metadata_only(&self) -> bool;
    fn label_selector(&self) -> Option<&str> {
        None
    }
    fn decode(&self, json: &str) -> Result<(Key, Version, Self::Item), Undecodable>;
}

impl Decode for Reader {
    type Item = Record;

    fn resource(&self) -> Resource {
        self.resource
    }

    fn metadata_only(&self) -> bool {
        self.metadata_only
    }

    fn decode(&self, json: &str) -> Result<(Key, Version, Record), Undecodable> {
        self.read(json).map(|(key, record)| (key, record.version.clone(), record))
    }
}

/// Keeps whole objects, so it is for refguard's own few.
pub struct Whole<T> {
    resource: Resource,
    label_selector: Option<String>,
    item: PhantomData<fn() -> T>,
}

impl<T> Whole<T> {
    pub fn new(resource: Resource, label_selector: Option<String>) -> Arc<Self> {
        Arc::new(Self { resource, label_selector, item: PhantomData })
    }
}

impl<T: DeserializeOwned + Send + 'static> Decode for Whole<T> {
    type Item = T;

    fn resource(&self) -> Resource {
        self.resource
    }

    fn metadata_only(&self) -> bool {
        false
    }

    fn label_selector(&self) -> Option<&str> {
        self.label_selector.as_deref()
    }

    fn decode(&self, json: &str) -> Result<(Key, Version, T), Undecodable> {
        let (key, version) = identify(self.resource, json)?;
        Ok((key, version, serde_json::from_str(json).map_err(|_| Undecodable)?))
    }
}

/// Reads only names and versions.
pub(super) struct Versions(pub Resource);

impl Decode for Versions {
    type Item = Version;

    fn resource(&self) -> Resource {
        self.0
    }

    fn metadata_only(&self) -> bool {
        true
    }

    fn decode(&self, json: &str) -> Result<(Key, Version, Version), Undecodable> {
        identify(self.0, json).map(|(key, version)| (key, version.clone(), version))
    }
}

/// The key and version of an object, or the version of a bookmark.
pub(super) fn identify(resource: Resource, json: &str) -> Result<(Key, Version), Undecodable> {
    #[derive(Deserialize)]
    struct Object {
        metadata: Names,
    }
    #[derive(Deserialize)]
    #[serde(rename_all = "camelCase")]
    struct Names {
        #[serde(default)]
        name: String,
        #[serde(default)]
        namespace: String,
        resource_version: Version,
    }
    let Object { metadata } = serde_json::from_str(json).map_err(|_| Undecodable)?;
    Ok((Key::new(resource.kind, &metadata.namespace, &metadata.name), metadata.resource_version))
}
