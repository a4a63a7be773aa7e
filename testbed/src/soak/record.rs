//! Every change to the soak's objects, from watches that no fault touches.

use std::{
    collections::BTreeMap,
    time::{Duration, Instant},
};

use anyhow::{Context, Result, ensure};
use serde_json::Value;

use super::lane::{CHOSEN, KINDS, Lane, USER};
use crate::{
    Api, Key, Kind, Watch, eventually,
    objects::{DENY_DELETE, finalizers, is_protected, is_terminating, strings},
};

/// One version of an object, cut down to what the judge reads.
#[derive(Clone, Debug)]
#[expect(clippy::struct_excessive_bools, reason = "independent facts about an object")]
pub struct Object {
    pub key: Key,
    pub lane: Lane,
    pub uid: String,
    /// With a single etcd, the versions of all kinds are one sequence.
    pub version: u64,
    pub terminating: bool,
    pub protected: bool,
    pub denied: bool,
    pub chosen: bool,
    /// The targets that it refers to under its lane's policy.
    pub uses: Vec<Key>,
}

impl Object {
    /// `None` for an object outside the lanes.
    pub fn parse(object: &Value) -> Option<Self> {
        let key = Key::of(object);
        let (lane, metadata, spec) = (Lane::of(&key)?, &object["metadata"], &object["spec"]);
        let counts = lane != Lane::Selected || spec["active"] == true;
        let names = strings(&spec[lane.name()]).filter(|_| counts);
        Some(Self {
            key,
            lane,
            uid: metadata["uid"].as_str()?.to_owned(),
            version: metadata["resourceVersion"].as_str()?.parse().ok()?,
            terminating: is_terminating(object),
            protected: is_protected(object),
            denied: finalizers(object).contains(&DENY_DELETE),
            chosen: metadata["labels"][CHOSEN] == "yes",
            uses: names.map(|name| lane.target(name)).collect(),
        })
    }

    pub fn is_target(&self) -> bool {
        self.key.kind != USER.1
    }

    /// Whether its lane's policy selects it.
    pub fn in_scope(&self) -> bool {
        self.is_target() && (self.chosen || !matches!(self.lane, Lane::Selected | Lane::Leaks))
    }
}

#[derive(Clone, Debug)]
pub struct Change {
    pub at: Instant,
    pub object: Object,
    pub gone: bool,
}

pub struct Record<'a> {
    api: &'a Api,
    watches: Vec<Watch>,
    /// In order within each kind.
    pub changes: Vec<Change>,
    pub current: BTreeMap<Key, Object>,
}

impl<'a> Record<'a> {
    pub fn start(api: &'a Api) -> Result<Self> {
        let mut record = Self { api, watches: Vec::new(), changes: Vec::new(), current: BTreeMap::new() };
        record.reconnect()?;
        Ok(record)
    }

    /// Takes in what has arrived. Fails if a watch has ended, since a record with a gap proves nothing.
    pub fn read(&mut self) -> Result<()> {
        for watch in &self.watches {
            while let Some(event) = watch.next(Duration::ZERO).context("the record has a gap")? {
                ensure!(event.change != "ERROR", "the record has a gap: {}", event.object);
                let Some(object) = Object::parse(&event.object) else { continue };
                let gone = event.change == "DELETED";
                if gone {
                    self.current.remove(&object.key);
                } else {
                    self.current.insert(object.key.clone(), object.clone());
                }
                self.changes.push(Change { at: event.at, object, gone });
            }
        }
        Ok(())
    }

    /// Reads until the record agrees with a list of each kind.
    pub fn catch_up(&mut self) -> Result<()> {
        eventually("the record has caught up", || {
            for kind in KINDS {
                let listed = self.api.list(kind, "")?;
                self.read()?;
                self.agrees(kind, &listed)?;
            }
            Ok(())
        })
    }

    /// Opens new watches. Nothing may have changed since [`Self::catch_up`].
    pub fn reconnect(&mut self) -> Result<()> {
        self.watches.clear();
        for kind in KINDS {
            let (listed, version) = eventually("the kind is served", || self.api.snapshot(kind, ""))?;
            self.agrees(kind, &listed).context("the record has a gap")?;
            self.watches.push(eventually("a watch opens", || self.api.watch_from(kind, "", &version))?);
        }
        Ok(())
    }

    fn agrees(&self, kind: Kind, listed: &[Value]) -> Result<()> {
        let mut listed: Vec<_> =
            listed.iter().filter_map(Object::parse).map(|object| object.version).collect();
        let recorded = self.current.values().filter(|object| object.key.kind == kind.1);
        let mut recorded: Vec<_> = recorded.map(|object| object.version).collect();
        listed.sort_unstable();
        recorded.sort_unstable();
        ensure!(listed == recorded, "{} has versions {listed:?}, and the record {recorded:?}", kind.1);
        Ok(())
    }
}
