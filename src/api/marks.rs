//! The finalizers, labels, annotations and fixed names that refguard reads or writes.

use std::ops::{BitAnd, BitOr};

use kube::ResourceExt;

/// Keeps a referenced target. All policies share it: a Terminating object cannot gain a second.
pub const IN_USE: &str = "refguard.io/in-use";
/// Tells the admission policy to refuse a delete.
pub const DENY_DELETE: &str = "refguard.io/deny-delete";
/// Keeps a policy, and the role that serves it, until its targets are released.
pub const DRAIN: &str = "refguard.io/drain";
/// Label on a target whose deletion is waiting.
pub const HELD: &str = "refguard.io/held";
/// Annotation that says what a held target waits for.
pub const HELD_BY: &str = "refguard.io/held-by";
/// Annotation by which a target opts out.
pub const SKIP: &str = "refguard.io/skip";
/// Label that adds a ClusterRole's rules to the operator's.
pub const AGGREGATE: &str = "refguard.io/aggregate-to-operator";
/// Annotation that lists the policies which a ClusterRole serves.
pub const SERVES: &str = "refguard.io/policies";

/// The garbage collector's finalizers, for an object that waits for its dependents or leaves them behind.
pub const FOREGROUND: &str = "foregroundDeletion";
pub const ORPHAN: &str = "orphan";

/// The admission policies, each with a binding of the same name.
pub const DENY_DELETE_RULE: &str = "refguard-deny-delete";
pub const WARN_DELETE_RULE: &str = "refguard-warn-delete";
pub const KEEP_FINALIZER_RULE: &str = "refguard-keep-finalizer";

/// Which of refguard's two finalizers a target has, or should have.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Marks {
    pub in_use: bool,
    pub deny: bool,
}

impl Marks {
    pub const NONE: Self = Self { in_use: false, deny: false };

    pub fn of(finalizers: &[String]) -> Self {
        let has = |mark| finalizers.iter().any(|finalizer| finalizer == mark);
        Self { in_use: has(IN_USE), deny: has(DENY_DELETE) }
    }

    pub fn any(self) -> bool {
        self != Self::NONE
    }

    pub fn covers(self, other: Self) -> bool {
        self | other == self
    }

    /// `finalizers` with exactly these marks. Everyone else's stay, in their order.
    pub fn applied_to(self, finalizers: &[String]) -> Vec<String> {
        with_finalizer(&with_finalizer(finalizers, IN_USE, self.in_use), DENY_DELETE, self.deny)
    }
}

impl BitOr for Marks {
    type Output = Self;

    fn bitor(self, other: Self) -> Self {
        Self { in_use: self.in_use || other.in_use, deny: self.deny || other.deny }
    }
}

impl BitAnd for Marks {
    type Output = Self;

    fn bitand(self, other: Self) -> Self {
        Self { in_use: self.in_use && other.in_use, deny: self.deny && other.deny }
    }
}

/// `finalizers` with `name` present or absent.
pub fn with_finalizer(finalizers: &[String], name: &str, present: bool) -> Vec<String> {
    let mut list: Vec<_> = finalizers.iter().filter(|other| present || *other != name).cloned().collect();
    if present && !list.iter().any(|other| other == name) {
        list.push(name.to_owned());
    }
    list
}

/// The policies that a role names in [`SERVES`].
pub fn served_by(role: &impl ResourceExt) -> impl Iterator<Item = &str> {
    role.annotations().get(SERVES).into_iter().flat_map(|names| names.split(',')).map(str::trim)
}
