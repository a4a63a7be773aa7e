//! All that refguard keeps of an object.

use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};

use internment::ArcIntern;
use k8s_openapi::jiff::Timestamp;

use crate::{
    api::{
        Key, Kind, Version,
        marks::{DENY_DELETE, FOREGROUND, IN_USE, Marks},
    },
    compile::{Origin, Plan, PlanId, Slot},
};

#[derive(Clone, Debug, PartialEq)]
pub struct Record {
    pub uid: Box<str>,
    pub version: Version,
    /// Set once the object is Terminating.
    pub deletion: Option<Deletion>,
    pub finalizers: ArcIntern<Vec<String>>,
    /// It has opted out.
    pub skip: bool,
    /// A fingerprint of its `held-by` text, if it has our label or annotation. It only spares writes.
    pub held_note: Option<u64>,
    /// What it names, sorted.
    pub edges: Box<[Edge]>,
    /// The selectors and conditions that it passes.
    pub scopes: Box<[Scope]>,
    /// What could not be read in it.
    pub troubles: Box<[Trouble]>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Deletion {
    pub at: Timestamp,
    /// Only finalizers keep the object now. A Pod that is still stopping is not past its grace.
    pub past_grace: bool,
}

impl Record {
    pub fn marks(&self) -> Marks {
        Marks::of(&self.finalizers)
    }

    pub fn is_terminating(&self) -> bool {
        self.deletion.is_some()
    }

    pub fn is_held(&self) -> bool {
        self.is_terminating() && self.marks().any()
    }

    /// Finalizers that are not refguard's.
    pub fn other_finalizers(&self) -> impl Iterator<Item = &str> {
        self.finalizers.iter().map(String::as_str).filter(|name| ![IN_USE, DENY_DELETE].contains(name))
    }

    /// Whether its references count. They do until it is gone, because its clean-up may need
    /// its targets. But if it only waits for its dependents, it may be waiting for those targets.
    pub fn counts(&self) -> bool {
        !(self.is_past_grace() && **self.finalizers == [FOREGROUND])
    }

    /// Whether it is held and has no clean-up of its own left to do.
    pub fn only_waits(&self) -> bool {
        self.is_past_grace() && self.marks().any() && self.other_finalizers().all(|name| name == FOREGROUND)
    }

    fn is_past_grace(&self) -> bool {
        self.deletion.is_some_and(|deletion| deletion.past_grace)
    }
}

/// One reference, as one target of one plan sees it.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Edge {
    pub target: Key,
    pub plan: PlanId,
    /// It leads into another namespace, and the policy does not allow that.
    pub ignored: bool,
    pub slot: Slot,
    /// The [`uid_print`] that the reference insists on.
    pub uid: Option<u64>,
    /// It is from the last time that the referrer could be read whole.
    pub remembered: bool,
    pub origin: Origin,
}

impl Edge {
    /// Whether it means this object, and not an earlier one of the same name.
    pub fn means(&self, target: &Record) -> bool {
        self.uid.is_none_or(|uid| uid == uid_print(&target.uid))
    }
}

/// A uid in eight bytes, for use within this process.
pub fn uid_print(uid: &str) -> u64 {
    BuildHasherDefault::<DefaultHasher>::default().hash_one(uid)
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Scope {
    /// It passes this target's `selector`, and its `when` is true or has failed.
    Target(PlanId, Slot),
    /// It is a Namespace that passes the plan's `namespaceSelector`.
    Namespace(PlanId),
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Trouble {
    pub plan: PlanId,
    pub hides: Hides,
    /// The field and the cause. It never quotes the object.
    pub message: String,
}

/// Which references a trouble may have kept out of [`Record::edges`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Hides {
    Nothing,
    /// Those of one entry in [`Plan::references`].
    Reference(usize),
    Everything,
}

impl Hides {
    /// Whether that may include a reference to a target of this kind.
    pub fn covers(self, plan: &Plan, kind: Kind) -> bool {
        match self {
            Self::Nothing => false,
            Self::Reference(number) => plan.slots_for(kind).any(|(_, target)| target.reference == number),
            Self::Everything => true,
        }
    }
}
