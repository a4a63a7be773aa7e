//! What should happen to one target, by the index alone.
//!
//! A verdict that removes or deletes anything is only a proposal. It carries its [`Basis`], and
//! is acted on only under a [`Confirmation`] of that basis.

mod census;
mod claim;
mod confirm;
mod cycle;
mod doubt;
mod leak;
mod outlook;
mod resolution;
mod sweep;

use std::time::Duration;

pub use census::Census;
pub use claim::wanted_by;
pub use confirm::{Basis, Confirmation, Findings, Listing, Need, VALIDITY};
pub use cycle::cycle;
pub use doubt::Doubt;
pub use leak::leaked_under;
pub use outlook::{concerned, may_need};
pub use resolution::Resolution;
pub use sweep::{Owed, swept};

use crate::{
    api::{Key, Mode, Name, marks::Marks},
    extract::Record,
    index::{Index, holders},
};

#[derive(Clone, Debug, PartialEq)]
pub enum Verdict {
    /// It has the finalizers that it should have.
    Settled,
    /// It should have these, which include all that it has.
    Protect(Marks),
    /// It should have only `keep`.
    Release { keep: Marks, basis: Basis },
    /// It is Terminating, and [`holders`] keep it.
    Held,
    /// It would be released, but for this.
    Paused(Doubt),
    /// It should be deleted once this has been the verdict for `after`.
    Leaked { policy: Name, after: Duration, basis: Basis },
}

impl Verdict {
    pub fn basis(&self) -> Option<&Basis> {
        match self {
            Self::Release { basis, .. } | Self::Leaked { basis, .. } => Some(basis),
            _ => None,
        }
    }
}

pub fn decide(index: &Index, key: &Key) -> Verdict {
    let Some(record) = index.target(key) else { return Verdict::Settled };
    // A kind that no status lists is never written to, so a crash cannot strand a finalizer there.
    let has = if index.is_guarded(key.kind) { record.marks() } else { Marks::NONE };
    match (is_exempt(index, key, record), record.is_terminating()) {
        (false, false) => decide_live(index, key, record, has),
        _ if !has.any() => Verdict::Settled,
        (true, _) => Verdict::Release { keep: Marks::NONE, basis: Basis::of(key, record) },
        (false, true) => decide_held(index, key, record),
    }
}

/// Whether it has opted out, or is one of refguard's own.
pub fn is_exempt(index: &Index, key: &Key, record: &Record) -> bool {
    record.skip || key.namespace == index.own_namespace
}

fn decide_live(index: &Index, key: &Key, record: &Record, has: Marks) -> Verdict {
    let (mut wanted, mut addable) = (Marks::NONE, Marks::NONE);
    for policy in index.policies_for(key.kind).filter(|policy| !policy.draining) {
        let marks =
            policy.enforced_on(key.kind).map_or(Marks::NONE, |plan| wanted_by(index, plan, key, record));
        wanted = wanted | marks;
        if policy.guarded.contains(&key.kind) {
            addable = addable | marks;
        }
    }
    // Adding is always safe, so it waits for no doubt and comes before any removal.
    if !has.covers(addable) {
        return Verdict::Protect(has | addable);
    }
    if !wanted.covers(has) {
        return release(index, has & wanted, [(key, record)]);
    }
    let deleting = index.policies_for(key.kind).filter_map(|policy| {
        let plan = policy.plan.as_deref().filter(|plan| plan.mode == Mode::Enforce)?;
        Some((plan.delete_after?, policy))
    });
    let leaks = deleting
        .filter_map(|(after, policy)| Some((after, policy, leaked_under(index, policy, key, record)?)));
    // Where policies differ, the longest wait is the timid choice.
    leaks.max_by_key(|(after, ..)| *after).map_or(Verdict::Settled, |(after, policy, basis)| {
        Verdict::Leaked { policy: policy.name.clone(), after, basis }
    })
}

fn decide_held(index: &Index, key: &Key, record: &Record) -> Verdict {
    if holders(index, key, record).next().is_none() {
        return release(index, Marks::NONE, [(key, record)]);
    }
    let members = index.may_open_a_cycle(key).then(|| cycle(index, key, record)).flatten();
    members.map_or(Verdict::Held, |members| release(index, Marks::NONE, members))
}

/// `members` are the target and, if it is in a cycle, the rest of that.
fn release<'a>(
    index: &Index,
    keep: Marks,
    members: impl IntoIterator<Item = (&'a Key, &'a Record)>,
) -> Verdict {
    let mut basis = Basis::default();
    for (key, record) in members {
        basis.versions.insert(key.clone(), record.version.clone());
        if let Err(doubt) = doubt::before_release(index, key, record, &mut basis) {
            return Verdict::Paused(doubt);
        }
    }
    Verdict::Release { keep, basis }
}
