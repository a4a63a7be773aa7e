//! A policy as the index knows it: what it may do right now.

use std::{collections::BTreeSet, sync::Arc};

use crate::{
    api::{Kind, Name, ReferencePolicy, Resource},
    compile::{Compiled, Plan},
};

#[derive(Clone, Debug)]
pub struct Policy {
    pub name: Name,
    /// `None` if it has not been checked yet, or was never valid.
    pub plan: Option<Arc<Plan>>,
    /// The kinds that its stored status lists. Only these are ever written to.
    pub guarded: BTreeSet<Kind>,
    /// Those of `guarded` that the cluster serves. They are watched even if the plan has dropped them.
    pub guarded_resources: BTreeSet<Resource>,
    /// Each kind that it guards or names as a target, at the version to write through.
    pub writable: BTreeSet<Resource>,
    /// The same kinds, at each version that is served. A plan from before a mistake may name others.
    pub served: BTreeSet<Resource>,
    /// The target kinds that its spec names, whether or not it compiles.
    pub named: BTreeSet<Kind>,
    /// It was deleted. It protects nothing new, and keeps only what is already held.
    pub draining: bool,
    /// `plan` may not be the whole truth, so nothing that it guards is released.
    pub paused: bool,
    /// Nothing outside the index keeps it from being Ready. Deleting a leak needs that.
    pub ready: bool,
}

impl Policy {
    /// A policy whose current spec has not been checked.
    pub fn unchecked(object: &ReferencePolicy) -> Self {
        Self {
            name: object.metadata.name.as_deref().unwrap_or_default().into(),
            plan: None,
            guarded: object.guarded_kinds(),
            guarded_resources: BTreeSet::new(),
            writable: BTreeSet::new(),
            served: BTreeSet::new(),
            named: object.spec.target_kinds().collect(),
            draining: object.is_deleted(),
            paused: true,
            ready: false,
        }
    }

    /// A policy that was never valid does nothing at all. One that was, and is now wrong, pauses.
    /// It goes on protecting by `earlier`, its last right plan, or else by the parts that still work.
    pub fn checked(object: &ReferencePolicy, compiled: &Compiled, earlier: Option<&Arc<Plan>>) -> Self {
        let mut policy = Self::unchecked(object);
        policy.writable = compiled.guardable.values().flatten().copied().collect();
        policy.served.clone_from(&compiled.served);
        policy.guarded_resources =
            policy.writable.iter().filter(|it| policy.guarded.contains(&it.kind)).copied().collect();
        policy.ready = compiled.problems.is_empty();
        let was_valid = object.validated().is_some() || earlier.is_some();
        policy.paused = !policy.ready && was_valid;
        if policy.ready {
            policy.plan = Some(Arc::clone(&compiled.plan));
        } else if was_valid {
            policy.plan =
                Some(Arc::clone(earlier.filter(|plan| plan.marks_targets()).unwrap_or(&compiled.plan)));
        }
        policy
    }

    /// Its plan, if that writes finalizers.
    pub fn enforced(&self) -> Option<&Plan> {
        self.plan.as_deref().filter(|plan| plan.marks_targets())
    }

    /// Its plan, if that has a say in this kind's finalizers. A paused policy takes up no new kind,
    /// so what it kept there would be stranded once the kind's other policies had gone.
    pub fn enforced_on(&self, kind: Kind) -> Option<&Plan> {
        self.enforced().filter(|_| !self.paused || self.guarded.contains(&kind))
    }

    /// The kinds that it should guard. A paused policy cannot tell.
    pub fn wanted_kinds(&self) -> BTreeSet<Kind> {
        let plan = self.enforced().filter(|_| !self.draining && !self.paused);
        plan.iter().flat_map(|plan| plan.target_resources()).map(|resource| resource.kind).collect()
    }

    /// The guarded kinds whose resource no check has found.
    pub fn unresolved_kinds(&self) -> impl Iterator<Item = Kind> {
        self.guarded.iter().copied().filter(|kind| self.guarded_resources.iter().all(|it| it.kind != *kind))
    }

    /// Each target resource that it needs watched.
    pub fn target_resources(&self) -> impl Iterator<Item = Resource> {
        self.plan
            .iter()
            .flat_map(|plan| plan.target_resources())
            .chain(self.guarded_resources.iter().copied())
    }

    /// Each other resource that its plan needs watched.
    pub fn supporting_resources(&self) -> impl Iterator<Item = Resource> {
        self.plan.iter().flat_map(|plan| {
            let namespaces = plan.namespace_selector.as_ref().map(|_| Resource::namespaces());
            let definitions = Resource::definitions().into_iter().filter(|_| plan.lacks_referrer_kind);
            plan.referrers.iter().map(|referrer| referrer.resource).chain(namespaces).chain(definitions)
        })
    }
}

impl PartialEq for Policy {
    fn eq(&self, other: &Self) -> bool {
        let plan = |policy: &Self| policy.plan.as_deref().map(Plan::signature);
        let flags = |policy: &Self| (policy.draining, policy.paused, policy.ready);
        (plan(self), flags(self), &self.name) == (plan(other), flags(other), &other.name)
            && (&self.guarded, &self.named, &self.served) == (&other.guarded, &other.named, &other.served)
            && (&self.guarded_resources, &self.writable) == (&other.guarded_resources, &other.writable)
    }
}
