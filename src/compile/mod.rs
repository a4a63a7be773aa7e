//! Turns a ReferencePolicy into a [`Plan`], and finds what is wrong with it.
//!
//! A policy must be right before it acts: a misspelt kind or field looks exactly like "nothing
//! refers to this". So each kind is checked against a [`Catalog`], and each path against schemas.

mod catalog;
pub mod cel;
pub mod fields;
mod fit;
mod kinds;
mod path;
mod plan;
pub mod schema;
mod selector;

use std::{
    collections::{BTreeMap, BTreeSet, HashMap},
    fmt,
    sync::Arc,
    time::Duration,
};

pub use catalog::{Catalog, Presence, Served};
use itertools::Itertools;
pub use path::Path;
pub use plan::*;
use serde::Serialize;

use self::{cel::Expression, kinds::Resolved};
use crate::api::{
    self, CrossNamespace, Kind, OnDelete, PolicySpec, Protect, Reason, ReferencePolicy, ReferenceSpec,
    ReferrerSpec, Resource, TargetSpec, Validated, fingerprint,
};

/// What it takes to keep finalizers on a kind.
const MARKING_VERBS: [&str; 3] = ["list", "watch", "patch"];

/// OpenAPI documents by [`Resource::api_path`].
pub type Schemas = HashMap<String, schema::Document>;

#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Problem {
    pub reason: Reason,
    /// Such as `spec.references[0].paths[1]`.
    pub field: String,
    /// The cause, and the fix.
    pub message: String,
}

impl Problem {
    pub fn new(reason: Reason, field: &str, message: impl fmt::Display) -> Self {
        Self { reason, field: field.to_owned(), message: message.to_string() }
    }
}

impl fmt::Display for Problem {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}: {}", self.field, self.message)
    }
}

#[derive(Debug)]
pub struct Compiled {
    /// The parts that work. It is the whole policy only if there are no problems.
    pub plan: Arc<Plan>,
    pub problems: Vec<Problem>,
    /// What the cluster has lost since this same spec was found right. These stop nothing.
    pub warnings: Vec<Problem>,
    /// What is valid, and probably not meant.
    pub hints: Vec<Problem>,
    /// What to remember in status, if there are no problems.
    pub validated: Validated,
    /// The kinds that the policy guards or is about to, each with the resource to write through if it is served.
    /// One that the cluster no longer has is left out.
    pub guardable: BTreeMap<Kind, Option<Resource>>,
    /// Those kinds at each version that is served.
    pub served: BTreeSet<Resource>,
}

impl Compiled {
    /// The plan's rights, and those that it takes to let go of `guarded` kinds which the plan has dropped.
    pub fn access(&self, guarded: &BTreeSet<Kind>) -> BTreeSet<(Resource, &'static str)> {
        let rights = self.plan.access().into_iter().chain(self.access_to_let_go(guarded));
        rights.unique_by(|(resource, verb)| (resource.kind, *verb)).collect()
    }

    pub fn access_to_let_go(
        &self,
        guarded: &BTreeSet<Kind>,
    ) -> impl Iterator<Item = (Resource, &'static str)> {
        let resources = guarded.iter().filter_map(|kind| *self.guardable.get(kind)?);
        resources.flat_map(|resource| MARKING_VERBS.map(|verb| (resource, verb)))
    }
}

/// With no `schemas`, paths are checked for syntax only.
pub fn compile(policy: &ReferencePolicy, catalog: &Catalog, schemas: Option<&Schemas>) -> Compiled {
    let spec = &policy.spec;
    // A hash, because the generation also rises when a policy is deleted.
    let spec_hash = format!("{:016x}", fingerprint(&(&spec.referrers, &spec.references)));
    let history = policy.validated().filter(|validated| validated.spec_hash == spec_hash);
    let (problems, warnings, hints) = Default::default();
    let mut compiler = Compiler { spec, catalog, history, problems, warnings, hints };

    let (referrers, lacks_referrer_kind) = compiler.referrers();
    let (references, targets) = compiler.references();
    let delete_after = compiler.settings();
    let namespace_selector = compiler.selector("spec.namespaceSelector", spec.namespace_selector.as_ref());
    if let Some(schemas) = schemas {
        compiler.check_fit(schemas, &referrers, &references);
    }

    let referrers: Vec<_> = referrers.into_iter().map(|(_, referrer)| referrer).collect();
    let resources =
        referrers.iter().map(|it| Some(&*it.resource)).chain(targets.iter().map(|it| it.resource.as_deref()));
    let resources: Vec<_> = resources.collect();
    let id = PlanId(fingerprint(&(&policy.metadata.name, &spec_hash, &spec.namespace_selector, resources)));
    let mut referrer_kinds = history.map_or_default(|history| history.referrer_kinds.clone());
    referrer_kinds.extend(referrers.iter().map(|referrer| referrer.resource.kind.to_string()));
    let guardable = guardable(policy, catalog);
    Compiled {
        plan: Arc::new(Plan {
            id,
            mode: spec.mode,
            on_delete: spec.on_delete,
            protect: spec.protect,
            delete_after,
            namespace_selector,
            referrers,
            lacks_referrer_kind,
            references,
            targets,
        }),
        served: guardable.keys().flat_map(|kind| catalog.versions(*kind)).map(|it| it.resource).collect(),
        guardable,
        problems: compiler.problems,
        warnings: compiler.warnings,
        hints: compiler.hints,
        validated: Validated { spec_hash, referrer_kinds },
    }
}

fn guardable(policy: &ReferencePolicy, catalog: &Catalog) -> BTreeMap<Kind, Option<Resource>> {
    let kinds = policy.guarded_kinds().into_iter().chain(policy.spec.target_kinds());
    let found = kinds.filter_map(|kind| match catalog.find(kind, None) {
        Presence::Served(served) => Some((kind, Some(served.resource))),
        Presence::Unreadable => Some((kind, None)),
        Presence::Absent => None,
    });
    found.collect()
}

struct Compiler<'a> {
    spec: &'a PolicySpec,
    catalog: &'a Catalog,
    /// Present if this same spec has been found right before.
    history: Option<&'a Validated>,
    problems: Vec<Problem>,
    warnings: Vec<Problem>,
    hints: Vec<Problem>,
}

/// A part of the spec that could not be compiled. Its problem has been recorded.
struct Broken;

impl Compiler<'_> {
    fn refuse(&mut self, reason: Reason, field: &str, message: impl fmt::Display) -> Broken {
        self.problems.push(Problem::new(reason, field, message));
        Broken
    }

    fn path(&mut self, field: &str, source: &str) -> Result<Path, Broken> {
        Path::parse(source).map_err(|error| self.refuse(Reason::InvalidPath, field, error))
    }

    fn expression(&mut self, field: &str, source: Option<&String>) -> Result<Option<Expression>, Broken> {
        let compiled = source.map(|source| Expression::compile(source)).transpose();
        compiled.map_err(|error| self.refuse(Reason::InvalidExpression, field, error))
    }

    /// Those that work, each with its field, and whether some kind is not installed.
    fn referrers(&mut self) -> (Vec<(String, Referrer)>, bool) {
        let (mut referrers, mut lacks_a_kind) = (Vec::new(), false);
        for (number, spec) in self.spec.referrers.iter().enumerate() {
            let field = format!("spec.referrers[{number}]");
            let resolved = self.referrer_kind(&field, &spec.kind);
            lacks_a_kind |= resolved == Resolved::Absent;
            referrers.extend(self.referrer(&field, spec, resolved).map(|referrer| (field, referrer)));
        }
        (referrers, lacks_a_kind)
    }

    fn referrer(&mut self, field: &str, spec: &ReferrerSpec, resolved: Resolved) -> Option<Referrer> {
        let root = spec.root.as_ref().map(|root| self.path(&format!("{field}.root"), root)).transpose();
        let when = self.expression(&format!("{field}.when"), spec.when.as_ref());
        Some(Referrer { resource: resolved.resource()?, root: root.ok()?, when: when.ok()? })
    }

    fn references(&mut self) -> (Vec<Reference>, Vec<Target>) {
        let (mut references, mut targets) = (Vec::new(), Vec::new());
        for (number, spec) in self.spec.references.iter().enumerate() {
            let field = format!("spec.references[{number}]");
            for (position, target) in spec.targets.iter().enumerate() {
                targets.push(self.target(&format!("{field}.targets[{position}]"), target, number));
            }
            references.push(self.reference(&field, spec));
        }
        (references, targets)
    }

    fn reference(&mut self, field: &str, spec: &ReferenceSpec) -> Reference {
        if spec.paths.is_empty() && spec.expression.is_none() {
            self.refuse(Reason::InvalidPath, field, api::NEEDS_A_SOURCE);
        }
        let paths = spec.paths.iter().enumerate();
        let paths =
            paths.filter_map(|(number, path)| self.path(&format!("{field}.paths[{number}]"), path).ok());
        let mut sources: Vec<_> = paths.map(Source::Path).collect();
        let expression = self.expression(&format!("{field}.expression"), spec.expression.as_ref());
        sources.extend(expression.ok().flatten().map(Source::Expression));
        Reference {
            sources,
            namespace: spec.namespace.as_deref().map(Into::into),
            crosses_namespaces: spec.cross_namespace == CrossNamespace::Allow,
        }
    }

    fn target(&mut self, field: &str, spec: &TargetSpec, reference: usize) -> Target {
        let resource = self.target_kind(field, &spec.kind).resource();
        let selector = self.selector(&format!("{field}.selector"), spec.selector.as_ref());
        if selector.is_none() && self.spec.delete_unreferenced_after.is_some() {
            self.refuse(Reason::UnsupportedTarget, field, api::DELETING_NEEDS_SELECTOR);
        }
        let field = format!("{field}.when");
        let when = self.expression(&field, spec.when.as_ref()).and_then(|when| {
            if when.iter().flat_map(|when| &when.trails).all(fields::is_metadata) {
                return Ok(when);
            }
            Err(self.refuse(
                Reason::InvalidExpression,
                &field,
                "targets are read as metadata only; use `object.metadata`",
            ))
        });
        let resource = resource.filter(|_| when.is_ok());
        Target { reference, kind: spec.kind.resolve().0, resource, selector, when: when.ok().flatten() }
    }

    /// The API server enforces these rules too. They are here for files that it has not seen.
    fn settings(&mut self) -> Option<Duration> {
        if self.spec.protect == Protect::Never && self.spec.on_delete == OnDelete::Deny {
            self.refuse(Reason::UnsupportedTarget, "spec.onDelete", api::DENY_NEEDS_FINALIZER);
        }
        let parsed = self.spec.delete_unreferenced_after.as_ref()?.parse::<kube::core::Duration>();
        let wait = parsed.ok().filter(|wait| !wait.is_negative()).map(Duration::from);
        let wait = wait.filter(|wait| wait.as_secs() > 0);
        if wait.is_none() {
            let message = "must be a duration of at least 1s, such as 10m or 1h30m";
            self.refuse(Reason::InvalidExpression, "spec.deleteUnreferencedAfter", message);
        }
        wait
    }
}

/// The candidate that `word` is most likely a slip for.
pub fn closest<'a>(word: &str, candidates: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    let word = word.to_lowercase();
    let scored =
        candidates.into_iter().map(|it| (strsim::damerau_levenshtein(&word, &it.to_lowercase()), it));
    scored.filter(|(distance, _)| *distance <= word.len().div_ceil(4)).min().map(|(_, candidate)| candidate)
}
