//! What is said on a target about its referrers. Whoever can read the target can read this, so a
//! referrer in another namespace is counted and not named.

use std::collections::BTreeSet;

use itertools::Itertools;

use crate::{
    api::Key,
    decide::{Doubt, Verdict},
    extract::Record,
    index::{Index, holders},
    operator::events::clip,
    shell,
};

const NAMED: usize = 3;
const MAX_NAME_BYTES: usize = 300;

fn may_name(referrer: &Key, target: &Key) -> bool {
    referrer.namespace.is_empty() || referrer.namespace == target.namespace
}

pub(super) fn referrer(referrer: &Key, target: &Key) -> String {
    if may_name(referrer, target) {
        clip(&referrer.to_string(), MAX_NAME_BYTES).to_owned()
    } else {
        format!("a {} in another namespace", referrer.kind.name())
    }
}

/// Completes "it waits for".
pub(super) fn waits_for(index: &Index, key: &Key, record: &Record, verdict: &Verdict) -> String {
    match verdict {
        Verdict::Paused(Doubt::Object(unread)) => {
            return format!("{}, which cannot be read whole", referrer(unread, key));
        }
        Verdict::Paused(doubt) => return format!("refguard, which cannot tell what uses it while {doubt}"),
        _ => {}
    }
    let all: BTreeSet<_> = holders(index, key, record).map(|holder| holder.key).collect();
    let (near, far): (Vec<_>, Vec<_>) = all.into_iter().partition(|holder| may_name(holder, key));
    let named = near.iter().take(NAMED).map(|holder| referrer(holder, key));
    let more = (near.len() > NAMED).then(|| format!("{} more", near.len() - NAMED));
    let far = match far.len() {
        0 => None,
        1 => Some("1 referrer in another namespace".to_owned()),
        count => Some(format!("{count} referrers in other namespaces")),
    };
    named.chain(more).chain(far).join(", ")
}

/// The command that explains this target, safe to paste into a shell.
pub(super) fn why(key: &Key) -> String {
    format!("kubectl refguard why {}", shell::arguments(key))
}
