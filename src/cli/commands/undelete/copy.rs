//! The manifest that takes a held object's place, and its stay on disk.

use std::{
    fs::File,
    io::Write,
    path::{Path, PathBuf},
};

use anyhow::{Context, bail};
use itertools::Itertools;
use serde_json::{Value, json};

use crate::{
    api::{
        Key, Kind, Resource,
        marks::{HELD, HELD_BY, Marks},
    },
    cli::files::{self, Document, Linter},
    cluster::{Call, Cluster},
    compile::{Catalog, Presence},
};

/// What the API server sets, and what belongs to the deletion.
const NOT_COPIED: [&str; 8] = [
    "uid",
    "resourceVersion",
    "generation",
    "selfLink",
    "managedFields",
    "creationTimestamp",
    "deletionTimestamp",
    "deletionGracePeriodSeconds",
];

/// New content from the user's file.
pub struct Replacement {
    pub resource: Resource,
    pub document: Document,
}

impl Replacement {
    pub fn read(path: &Path, key: &Key, catalog: &Catalog) -> anyhow::Result<Self> {
        let documents = files::read(&[path.to_owned()])?;
        let matching = documents.into_iter().filter(|it| {
            Kind::versioned(it.text("/apiVersion"), it.text("/kind")).0 == key.kind
                && it.text("/metadata/name") == key.name
                && ["", &key.namespace].contains(&it.text("/metadata/namespace"))
        });
        let path = files::name_of(path);
        let document = match matching.at_most_one() {
            Ok(Some(document)) => document,
            Ok(None) => bail!("{path} has no {key}; its apiVersion, kind, name and namespace must match"),
            Err(_) => bail!("{path} has {key} more than once"),
        };
        let (_, version) = Kind::versioned(document.text("/apiVersion"), "");
        let resource = match catalog.find(key.kind, Some(version)) {
            Presence::Served(served) if served.resource.version == version => served.resource,
            _ => bail!(
                "{}: the cluster does not serve {} at this version",
                document.place("apiVersion"),
                key.kind
            ),
        };
        Ok(Self { resource, document })
    }

    /// What is wrong with its shape, as far as the cluster's schema tells.
    pub async fn faults(&self, cluster: &Cluster) -> Vec<String> {
        let openapi = cluster.call(Call::get(format!("/openapi/v3/{}", self.resource.api_path()))).await;
        let linter = openapi.ok().and_then(|openapi| Linter::of(self.resource, openapi));
        linter.map_or_default(|linter| linter.check(&self.document))
    }
}

/// `object` as a manifest that `kubectl create` takes. It must have a name.
pub fn manifest(object: &Value, key: &Key, marks: Marks) -> Value {
    let mut copy = object.clone();
    let Some(metadata) = copy.get_mut("metadata").and_then(Value::as_object_mut) else { return copy };
    metadata.retain(|field, _| !NOT_COPIED.contains(&field.as_str()));
    for (field, mark) in [("labels", HELD), ("annotations", HELD_BY)] {
        metadata.get_mut(field).and_then(Value::as_object_mut).and_then(|map| map.remove(mark));
    }
    let finalizers = metadata.get("finalizers").and_then(Value::as_array).into_iter().flatten();
    let finalizers = finalizers.filter_map(Value::as_str).map(str::to_owned).collect_vec();
    metadata.insert("finalizers".to_owned(), json!(marks.applied_to(&finalizers)));
    if !key.namespace.is_empty() {
        metadata.insert("namespace".to_owned(), json!(key.namespace));
    }
    copy
}

/// Writes a new file that only its owner can read, and returns once that is on the disk.
pub fn save(folder: &Path, label: &str, manifest: &Value) -> anyhow::Result<PathBuf> {
    let write = || -> anyhow::Result<PathBuf> {
        let prefix = format!("refguard-{label}-");
        let mut file = tempfile::Builder::new().prefix(&prefix).suffix(".json").tempfile_in(folder)?;
        file.write_all(&serde_json::to_vec_pretty(manifest)?)?;
        file.as_file().sync_all()?;
        // Not each system can sync a folder.
        File::open(folder).and_then(|folder| folder.sync_all()).ok();
        Ok(std::path::absolute(file.keep()?.1)?)
    };
    write().with_context(|| {
        format!("nothing was changed, because no copy could be saved in {} (see --save-in)", folder.display())
    })
}
