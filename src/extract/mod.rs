//! Reads an object's JSON into a [`Record`]: what it names, and which selectors it passes.
//!
//! One [`Reader`] serves all the plans that look at a resource, so an object is parsed once, and
//! only as far as they read it. Nothing of its content is kept.

mod metadata;
mod prune;
mod record;
mod reference;

use std::{cell::OnceCell, collections::BTreeMap, sync::Arc};

use kube::core::SelectorExt;
pub use record::*;
use serde_json::Value;

use self::{metadata::Metadata, reference::Gatherer};
use crate::{
    api::{Key, Resource},
    compile::{
        Path, Plan, PlanId, Referrer, Slot, Source,
        cel::Input,
        fields::{self, Fields, Trail, trail},
    },
};

/// It says no more, because a parser's message can quote the object.
#[derive(Debug, thiserror::Error)]
#[error("the API server sent something undecodable")]
pub struct Undecodable;

#[derive(Debug)]
pub struct Reader {
    pub resource: Resource,
    /// The API server need send no more than metadata.
    pub metadata_only: bool,
    duties: Vec<Duty>,
    fields: Fields,
    /// The part of `fields` that expressions read.
    cel_fields: Fields,
}

/// What one plan wants to know of each object.
#[derive(Debug)]
struct Duty {
    plan: Arc<Plan>,
    /// Indices into [`Plan::referrers`].
    referrers: Vec<u8>,
    /// The targets of this kind that have a `selector` or a `when`.
    selective: Vec<Slot>,
    selects_namespaces: bool,
}

impl Reader {
    /// `for_targets` is set on the one reader of a kind whose records stand for its targets.
    pub fn new<'a>(
        resource: Resource,
        plans: impl Iterator<Item = &'a Arc<Plan>>,
        for_targets: bool,
    ) -> Self {
        let duties: Vec<_> = plans.filter_map(|plan| Duty::of(plan, resource, for_targets)).collect();
        let cel_trails: Vec<_> = duties.iter().flat_map(Duty::cel_trails).collect();
        let mut trails = [metadata::trails(), cel_trails.clone()].concat();
        trails.extend(duties.iter().flat_map(Duty::other_trails));
        Self {
            resource,
            metadata_only: trails.iter().all(fields::is_metadata),
            duties,
            fields: Fields::covering(&trails),
            cel_fields: Fields::covering(&cel_trails),
        }
    }

    /// Reads metadata alone.
    pub fn bare(resource: Resource) -> Self {
        Self::new(resource, [].iter(), false)
    }

    /// Whether both make the same record of every object.
    pub fn reads_like(&self, other: &Self) -> bool {
        self.resource == other.resource
            && self.duties.iter().map(Duty::id).eq(other.duties.iter().map(Duty::id))
    }

    pub fn read(&self, json: &str) -> Result<(Key, Record), Undecodable> {
        let Ok(Value::Object(mut members)) = prune::parse(json, &self.fields) else {
            return self.read_too_deep(json);
        };
        // Items of a list have neither, and a metadata-only reply has the wrong ones.
        members.insert("apiVersion".into(), self.resource.api_version().into());
        members.insert("kind".into(), self.resource.kind.name().into());
        let object = Value::Object(members);
        let metadata = Metadata::of(&object).ok_or(Undecodable)?;
        let key = metadata.key(self.resource.kind);
        let (record, labels) = metadata.into_record();

        let converted = OnceCell::new();
        let input = || converted.get_or_init(|| Input::new(&object, &self.cel_fields));
        let (mut edges, mut scopes, mut troubles) = (Vec::new(), Vec::new(), Vec::new());
        for duty in &self.duties {
            let mut gatherer = Gatherer {
                plan: &duty.plan,
                referrer: &key,
                edges: &mut edges,
                troubles: &mut troubles,
                found: 0,
            };
            for (number, rule) in duty.rules() {
                gatherer.gather(number, rule, &object, input);
            }
            duty.select(&labels, input, &mut scopes, &mut troubles);
        }
        edges.sort_unstable();
        edges.dedup_by(|next, first| Edge { origin: first.origin, ..next.clone() } == *first);
        Ok((key, Record { edges: edges.into(), scopes: scopes.into(), troubles: troubles.into(), ..record }))
    }

    /// One object that is nested past the parser's limit must not cost its whole kind.
    fn read_too_deep(&self, json: &str) -> Result<(Key, Record), Undecodable> {
        let object = prune::parse(json, &Fields::covering(&metadata::trails())).map_err(|_| Undecodable)?;
        let metadata = Metadata::of(&object).ok_or(Undecodable)?;
        let message = "it is nested too deeply to be read";
        let troubles = self.duties.iter().map(|duty| Trouble {
            plan: duty.plan.id,
            hides: Hides::Everything,
            message: message.to_owned(),
        });
        let scopes = self
            .duties
            .iter()
            .flat_map(|duty| duty.selective.iter().map(|slot| Scope::Target(duty.plan.id, *slot)));
        let key = metadata.key(self.resource.kind);
        Ok((
            key,
            Record { troubles: troubles.collect(), scopes: scopes.collect(), ..metadata.into_record().0 },
        ))
    }
}

impl Duty {
    fn of(plan: &Arc<Plan>, resource: Resource, for_targets: bool) -> Option<Self> {
        let referrers = (0..).zip(&plan.referrers).filter(|(_, rule)| rule.resource == resource);
        let selective =
            plan.slots_for(resource.kind).filter(|(_, target)| for_targets && target.is_selective());
        let duty = Self {
            plan: Arc::clone(plan),
            referrers: referrers.map(|(number, _)| number).collect(),
            selective: selective.map(|(slot, _)| slot).collect(),
            selects_namespaces: plan.namespace_selector.is_some() && resource == Resource::namespaces(),
        };
        (!duty.referrers.is_empty() || !duty.selective.is_empty() || duty.selects_namespaces).then_some(duty)
    }

    fn id(&self) -> (PlanId, &[Slot]) {
        (self.plan.id, &self.selective)
    }

    fn rules(&self) -> impl Iterator<Item = (u8, &Referrer)> {
        self.referrers.iter().map(|number| (*number, &self.plan.referrers[usize::from(*number)]))
    }

    fn sources(&self) -> impl Iterator<Item = &Source> {
        let references = self.plan.references.iter().filter(|_| !self.referrers.is_empty());
        references.flat_map(|reference| &reference.sources)
    }

    fn cel_trails(&self) -> impl Iterator<Item = Trail> {
        let on_referrers = self.rules().filter_map(|(_, rule)| rule.when.as_ref());
        let on_targets = self.selective.iter().filter_map(|slot| self.plan.target(*slot).when.as_ref());
        let computed = self.sources().filter_map(|source| match source {
            Source::Expression(expression) => Some(expression),
            Source::Path(_) => None,
        });
        on_referrers.chain(on_targets).chain(computed).flat_map(|expression| expression.trails.clone())
    }

    fn other_trails(&self) -> Vec<Trail> {
        let mut trails = Vec::new();
        if self.selects_namespaces || !self.selective.is_empty() {
            trails.push(trail(&["metadata", "labels"]));
        }
        for (_, rule) in self.rules() {
            let (root, exact) = rule.root.as_ref().map_or((Trail::new(), true), Path::trail);
            trails.extend(self.sources().filter_map(|source| match source {
                Source::Path(path) if exact => Some([root.clone(), path.trail().0].concat()),
                Source::Path(_) => Some(root.clone()),
                Source::Expression(_) => None,
            }));
        }
        trails
    }

    fn select<'v>(
        &self,
        labels: &BTreeMap<String, String>,
        input: impl Fn() -> &'v Input<'v>,
        scopes: &mut Vec<Scope>,
        troubles: &mut Vec<Trouble>,
    ) {
        let plan = self.plan.id;
        if self.selects_namespaces && self.plan.namespace_selector.iter().all(|it| it.matches(labels)) {
            scopes.push(Scope::Namespace(plan));
        }
        for &slot in &self.selective {
            let target = self.plan.target(slot);
            if !target.selector.iter().all(|selector| selector.matches(labels)) {
                continue;
            }
            match target.when.as_ref().map_or(Ok(true), |when| when.test(input())) {
                Ok(false) => continue,
                Ok(true) => {}
                Err(cause) => {
                    let message = format!("its target's `when` failed: {cause}");
                    troubles.push(Trouble { plan, hides: Hides::Nothing, message });
                }
            }
            scopes.push(Scope::Target(plan, slot));
        }
    }
}
