//! The steps of an undelete. At each of them the content is in the cluster, on disk, or both.

use std::{
    fs,
    path::{Path, PathBuf},
    time::Duration,
};

use anyhow::{Context, anyhow, bail, ensure};
use http::Method;
use serde::de::IgnoredAny;
use serde_json::{Value, json};

use super::copy::{Replacement, manifest, save};
use crate::{
    api::{Resource, marks::Marks},
    cli::{
        output::{say, warn},
        read::Sighting,
        session::Session,
    },
    cluster::{Call, Error, Precondition, back_off, url},
    extract::Reader,
    shell::quoted,
};

const ATTEMPTS: u32 = 5;

pub struct Swap<'a> {
    pub session: &'a Session,
    pub held: &'a Sighting,
    pub replacement: Option<Replacement>,
    pub marks: Marks,
}

/// One version of the held object, and what is to take its place.
struct Draft {
    original: Value,
    version: Precondition,
    resource: Resource,
    copy: Value,
}

enum Ending {
    Replaced,
    /// The object has changed since it was copied, and is still there.
    Overtaken,
    /// The API server would not let it go, and it is still there.
    Refused(Error),
}

impl Swap<'_> {
    pub async fn rehearse(&self) -> anyhow::Result<()> {
        self.draft().await.map(drop)
    }

    pub async fn perform(&self, folder: &Path) -> anyhow::Result<()> {
        let key = &self.held.key;
        for _ in 0..ATTEMPTS {
            let draft = self.draft().await?;
            let (files, recovery) = self.keep(folder, &draft)?;
            // Said beforehand, because nothing can be said after `kill -9`.
            say(&recovery);
            let ending = tokio::select! {
                biased;
                Ok(()) = tokio::signal::ctrl_c() => Err(anyhow!("interrupted")),
                ending = self.replace(&draft) => ending,
            };
            let ending = ending.map_err(|error| anyhow!("{error:#}\n{recovery}"))?;
            for file in files {
                fs::remove_file(&file)
                    .unwrap_or_else(|error| warn(format!("remove {}: {error}", file.display())));
            }
            match ending {
                Ending::Replaced => return Ok(()),
                Ending::Overtaken => {}
                Ending::Refused(error) => bail!("cannot release {key}, so nothing was changed: {error}"),
            }
        }
        bail!("{key} keeps changing, so it was left as it is")
    }

    /// Reads the object, and has the API server try its copy.
    async fn draft(&self) -> anyhow::Result<Draft> {
        let Sighting { resource, key, .. } = self.held;
        let original = self.current().await.with_context(|| format!("cannot read {key}"))?;
        let original = original.with_context(|| format!("{key} has gone in the meantime"))?;
        let (_, record) = Reader::bare(*resource).read(&original.to_string())?;
        ensure!(record.other_finalizers().next().is_none(), "{key} has gained a finalizer in the meantime");
        let version = Precondition::of(*resource, key, &record);
        let (resource, content) =
            self.replacement.as_ref().map_or((*resource, &original), |it| (it.resource, &it.document.value));
        let draft = Draft { copy: manifest(content, key, self.marks), version, resource, original };
        // The name is checked last, so "already exists" means that all else has passed.
        match self
            .session
            .cluster
            .call::<IgnoredAny>(self.creation(resource, &draft.copy).query("dryRun", "All"))
            .await
        {
            Err(error) if error.code() != Some(409) => {
                let more = self.explain(&error).await;
                bail!("a copy of {key} could not be created, so nothing was changed: {error}{more}")
            }
            _ => Ok(draft),
        }
    }

    /// The API server's own message can quote the content, so that is left for the user to ask for.
    async fn explain(&self, refusal: &Error) -> String {
        let faults = match (&self.replacement, refusal.code()) {
            (Some(replacement), Some(400 | 422)) => replacement.faults(&self.session.cluster).await,
            _ => return String::new(),
        };
        if faults.is_empty() {
            "; `kubectl create --dry-run=server -f` says more".to_owned()
        } else {
            format!("\n  {}", faults.join("\n  "))
        }
    }

    /// The held object, unless it is gone.
    async fn current(&self) -> Result<Option<Value>, Error> {
        let Sighting { resource, key, record, .. } = self.held;
        match self.session.cluster.call::<Value>(Call::get(url(*resource, &key.namespace, &key.name))).await {
            Ok(object) => Ok(Some(object).filter(|it| it["metadata"]["uid"] == *record.uid)),
            Err(error) if error.code() == Some(404) => Ok(None),
            Err(error) => Err(error),
        }
    }

    fn creation(&self, resource: Resource, object: &Value) -> Call {
        let call = Call::with_body(Method::POST, url(resource, &self.held.key.namespace, ""), object);
        call.query("fieldValidation", "Strict").query("fieldManager", "refguard-undelete")
    }

    /// Saves what could be lost, and words how to finish from there.
    fn keep(&self, folder: &Path, draft: &Draft) -> anyhow::Result<(Vec<PathBuf>, String)> {
        let key = &self.held.key;
        let mut files = vec![save(folder, "undelete", &draft.copy)?];

        let create = self.session.kubectl(&format!("create -f {}", quoted(&files[0])));
        let mut lines = vec![format!("A copy is saved. If this stops with {} gone, run:\n  {create}", key)];
        if self.replacement.is_some() {
            files.push(save(folder, "previous", &manifest(&draft.original, key, self.marks))?);
            lines.push(format!("The previous content is in {}.", quoted(&files[1])));
        }
        Ok((files, lines.join("\n")))
    }

    async fn replace(&self, draft: &Draft) -> anyhow::Result<Ending> {
        let cluster = &self.session.cluster;
        // The precondition makes sure that what goes is exactly what was saved.
        if let Err(error) = cluster.set_finalizers(&draft.version, Vec::new()).await {
            // A reply can be lost, and the operator can get there first.
            match (self.current().await.context("cannot tell whether it has gone")?, error.code()) {
                (None, _) => {}
                (Some(_), Some(409)) => return Ok(Ending::Overtaken),
                (Some(_), Some(400..500)) => return Ok(Ending::Refused(error)),
                (Some(_), _) => {
                    return Err(error).context("it is still there, but the request may yet arrive");
                }
            }
        }
        let created = self.create(draft).await?;
        if self.replacement.is_none() {
            self.restore_managers(draft, &created).await.unwrap_or_else(|error| {
                warn(format!(
                    "the next server-side apply may conflict, as field managers were not restored: {error}"
                ));
            });
        }
        Ok(Ending::Replaced)
    }

    async fn create(&self, draft: &Draft) -> anyhow::Result<Value> {
        let mut failures = 0;
        loop {
            let error = match self.session.cluster.call(self.creation(draft.resource, &draft.copy)).await {
                Ok(created) => return Ok(created),
                Err(error) => error,
            };
            failures += 1;
            ensure!(
                error.code() != Some(409),
                "an object of its name is there again; compare it with the copy"
            );
            // A quota takes a moment to notice that the original has gone.
            ensure!(failures < ATTEMPTS, "it is gone, and its copy could not be created: {error}");
            tokio::time::sleep(back_off(failures, Duration::from_millis(200), Duration::from_secs(2))).await;
        }
    }

    /// Creating an object makes its creator the manager of every field.
    async fn restore_managers(&self, draft: &Draft, created: &Value) -> Result<(), Error> {
        let Sighting { resource, key, .. } = self.held;
        let managers = &draft.original["metadata"]["managedFields"];
        if managers.is_null() {
            return Ok(());
        }
        let patch = json!({"metadata": {"uid": created["metadata"]["uid"], "managedFields": managers}});
        let call = Call::with_body(Method::PATCH, url(*resource, &key.namespace, &key.name), &patch);
        self.session.cluster.call(call).await.map(|_: IgnoredAny| ())
    }
}
