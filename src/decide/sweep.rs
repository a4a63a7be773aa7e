//! When a policy may stop guarding a kind: once no finalizer there is its business.

use std::{collections::BTreeSet, fmt};

use super::{Basis, Doubt, Need, Verdict, decide, doubt};
use crate::{
    api::{Key, Kind, Span},
    extract::Record,
    index::{Index, Policy, holders},
};

/// Why a kind must stay in a policy's `guardedKinds`.
#[derive(Clone, Debug, PartialEq)]
pub enum Owed {
    Unread(Kind),
    /// The policy is paused, so it may still want this kind.
    Unsure(Kind),
    /// Another policy wants this kind, and has not recorded it yet.
    Handover(Kind),
    Held {
        target: Key,
        referrer: Key,
    },
    Paused(Key, Doubt),
    Release(Key),
}

impl fmt::Display for Owed {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Unread(kind) => write!(f, "{kind} cannot be read"),
            Self::Unsure(kind) => write!(f, "the policy is not Ready, and may still want {kind}"),
            Self::Handover(kind) => write!(f, "another policy is about to guard {kind}"),
            Self::Held { target, referrer } => write!(f, "{target} is held by {referrer}"),
            Self::Paused(target, doubt) => write!(f, "{target} cannot be released while {doubt}"),
            Self::Release(target) => write!(f, "{target} has yet to be released"),
        }
    }
}

/// If the index says that `kind` is swept, what must be confirmed to be as the index has it.
pub fn swept(index: &Index, policy: &Policy, kind: Kind) -> Result<BTreeSet<Need>, Owed> {
    // A paused policy goes on protecting, and its pause covers only the kinds that it guards.
    if policy.paused && !policy.draining {
        return Err(Owed::Unsure(kind));
    }
    let feed = index.target_feed(kind).filter(|feed| feed.is_synced()).ok_or(Owed::Unread(kind))?;
    if index
        .policies_for(kind)
        .any(|other| !other.guarded.contains(&kind) && other.wanted_kinds().contains(&kind))
    {
        return Err(Owed::Handover(kind));
    }
    let mut basis = Basis::default();
    basis.needs.insert(Need::all(feed.reader.resource));
    let marked = feed.within(&Span::Cluster).filter(|(_, record)| record.marks().any());
    let debts = marked
        .filter_map(|(key, record)| Some((key, settled(index, policy, key, record, &mut basis).err()?)));
    debts.min_by_key(|(key, _)| *key).map_or(Ok(basis.needs), |(_, debt)| Err(debt))
}

fn settled(
    index: &Index,
    policy: &Policy,
    key: &Key,
    record: &Record,
    basis: &mut Basis,
) -> Result<(), Owed> {
    let paused = |doubt| Owed::Paused(key.clone(), doubt);
    match decide(index, key) {
        Verdict::Settled | Verdict::Protect(_) | Verdict::Leaked { .. } => Ok(()),
        Verdict::Release { .. } => Err(Owed::Release(key.clone())),
        Verdict::Paused(doubt) => Err(paused(doubt)),
        // Once this policy is gone its referrers hold nothing, so it must be sure that it has none.
        Verdict::Held => match holders(index, key, record).find(|holder| holder.policy.name == policy.name) {
            Some(holder) => Err(Owed::Held { target: key.clone(), referrer: holder.key.clone() }),
            None if policy.paused => Err(paused(Doubt::Policy(policy.name.clone()))),
            None => policy
                .enforced()
                .map_or(Ok(()), |plan| doubt::survey(index, plan, key, doubt::Seeking::Holders, basis))
                .map_err(paused),
        },
    }
}
