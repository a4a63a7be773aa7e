//! Picks the policies out of a user's files, and refuses those that the API server would.

use anyhow::ensure;
use itertools::Itertools;
use kube::{Resource, ResourceExt};
use serde::Deserialize;
use serde_json::Value;

use super::{Document, Files, lint::Linter};
use crate::{
    api::ReferencePolicy,
    compile::{Problem, closest},
};

/// A policy, and where it was written.
pub struct Source {
    pub policy: ReferencePolicy,
    pub document: Document,
}

impl Source {
    pub fn locate(&self, problem: &Problem) -> String {
        self.document.fault(&problem.field, &problem.message)
    }
}

#[derive(Default)]
pub struct Contents {
    /// The policies that are well formed.
    pub sources: Vec<Source>,
    /// A line for each fault in the other policies.
    pub faults: Vec<String>,
    /// The objects of other kinds.
    pub others: Vec<Document>,
}

impl Files {
    pub fn read(&self) -> anyhow::Result<Contents> {
        let (policies, others): (Vec<_>, _) =
            super::read(&self.filename)?.into_iter().partition(is_meant_as_policy);
        let names = self.filename.iter().map(|path| super::name_of(path)).join(", ");
        ensure!(!policies.is_empty(), "there is no ReferencePolicy in {names}");
        let (linter, mut contents) = (Linter::of_policies(), Contents { others, ..Contents::default() });
        for document in policies {
            contents.add(&linter, document);
        }
        Ok(contents)
    }
}

impl Contents {
    fn add(&mut self, linter: &Linter, mut document: Document) {
        let header =
            [("apiVersion", ReferencePolicy::api_version(&())), ("kind", ReferencePolicy::kind(&()))];
        let wrong = header.into_iter().filter(|(field, right)| document.value[field] != **right);
        let mut faults =
            wrong.map(|(field, right)| document.fault(field, &format!("it must be `{right}`"))).collect_vec();
        faults.extend(linter.check(&document));
        let namesake = self.sources.iter().find(|it| it.policy.name_any() == document.text("/metadata/name"));
        faults.extend(namesake.map(|it| {
            document.fault("metadata.name", &format!("{} has this name too", it.document.place("")))
        }));
        if !faults.is_empty() {
            return self.faults.extend(faults);
        }
        // Only the cluster's own status counts as history.
        document.value["status"].take();
        drop_nulls(&mut document.value);
        match ReferencePolicy::deserialize(&document.value) {
            Ok(policy) => self.sources.push(Source { policy, document }),
            Err(error) => self.faults.push(document.fault("metadata", &error.to_string())),
        }
    }
}

/// As the API server does, before it fills in defaults.
fn drop_nulls(value: &mut Value) {
    match value {
        Value::Array(items) => items.iter_mut().for_each(drop_nulls),
        Value::Object(members) => {
            members.retain(|_, it| !it.is_null());
            members.values_mut().for_each(drop_nulls);
        }
        _ => {}
    }
}

/// A slip in the header must not make a policy pass for some other kind, and so pass unchecked.
fn is_meant_as_policy(document: &Document) -> bool {
    let (api_version, kind) = (document.text("/apiVersion"), document.text("/kind"));
    let is_like = |text, right: &str| closest(text, [right]).is_some();
    api_version.starts_with(&format!("{}/", ReferencePolicy::group(&())))
        || is_like(api_version, &ReferencePolicy::api_version(&()))
            && is_like(kind, &ReferencePolicy::kind(&()))
        || document.value["spec"].get("referrers").is_some()
            && document.value["spec"].get("references").is_some()
}
