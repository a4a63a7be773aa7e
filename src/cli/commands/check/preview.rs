//! What the operator would do under the policies as they would be.

use std::collections::{BTreeMap, HashSet};

use itertools::Itertools;

use super::report::{Change, Effect, Findings, Tally};
use crate::{
    api::{Key, Mode, Span, Version},
    cli::{
        output::{Named, count, printable},
        read::View,
    },
    decide::{Census, Verdict, decide},
    index::{Index, Update},
};

/// The policies in `findings` are the first of the view's.
pub async fn run(view: &mut View, findings: &mut Findings) {
    view.read_targets(&Span::Cluster).await;
    view.read_references(&Span::Cluster).await;
    let keys = view.index.targets(&Span::Cluster).map(|(key, _)| key.clone()).collect_vec();
    view.read_upstream(keys.clone()).await;
    findings.problems = view.unread();
    if !findings.problems.is_empty() {
        return;
    }
    take_census(&view.index, findings);

    let edited = &view.index.policies()[..findings.policies.len()];
    let kinds: HashSet<_> = edited.iter().flat_map(|policy| &policy.guarded | &policy.named).collect();
    let mut effects = effects(&view.index, &keys);
    // What is about to happen to other kinds is not the doing of these policies.
    let unrelated: HashSet<_> =
        effects.extract_if(.., |key, _| !kinds.contains(&key.kind)).map(|(key, _)| key).collect();
    let mut next = effects.clone();
    while remove_completed(&mut view.index, &next) {
        next = self::effects(&view.index, &keys);
        next.retain(|key, _| !unrelated.contains(key));
        effects.extend(next.clone());
    }

    let changes = effects.into_iter().map(|(key, effect)| Change { effect, object: Named(key) });
    let changes = changes.sorted_by_key(|change| change.effect).collect_vec();
    let completed = changes.iter().filter(|change| change.effect == Effect::CompleteDeletion).count();
    if completed > 0 {
        findings
            .problems
            .push(format!("applying this would complete {}", count(completed, "pending deletion")));
    }
    findings.changes = Some(changes);
}

fn take_census(index: &Index, findings: &mut Findings) {
    for (checked, policy) in findings.policies.iter_mut().zip(index.policies()) {
        let census = Census::of(index, policy);
        let trouble = census.first_trouble.map(|(key, cause)| {
            format!(
                "{} cannot be read whole, such as {}: {}",
                count(census.troubled, "object"),
                key,
                printable(cause)
            )
        });
        let ignored = census.first_ignored.map(|(referrer, target)| {
            format!("{referrer} names {target}, which counts only under `crossNamespace: Allow`")
        });
        let typo = policy.plan.as_ref().filter(|plan| index.looks_like_a_typo(plan.id));
        let typo = typo
            .map(|_| "no reference resolves, which looks like a typo, so it would delete nothing".to_owned());
        let warnings = [trouble, ignored, typo].into_iter().flatten();
        findings.warnings.extend(warnings.map(|warning| format!("policy {}: {warning}", policy.name)));
        let (counts, audits) = (census.counts, checked.mode == Mode::Audit);
        let deletes = policy.plan.as_ref().is_some_and(|plan| plan.delete_after.is_some());
        checked.counts = Some(Tally {
            referrers: counts.referrers,
            dangling: counts.dangling,
            would_protect: audits.then_some(counts.protected),
            would_delete: (audits && deletes).then_some(counts.unreferenced),
        });
    }
}

fn effects(index: &Index, keys: &[Key]) -> BTreeMap<Key, Effect> {
    let effect = |key: &Key| {
        let record = index.target(key)?;
        Some(match decide(index, key) {
            Verdict::Release { .. } if record.is_terminating() => Effect::CompleteDeletion,
            Verdict::Release { keep, .. } if keep.any() => Effect::StopDenying,
            Verdict::Release { .. } => Effect::Release,
            Verdict::Protect(marks) if marks.deny => Effect::Deny,
            Verdict::Protect(_) => Effect::Protect,
            Verdict::Leaked { .. } => Effect::Delete,
            Verdict::Settled | Verdict::Held | Verdict::Paused(_) => return None,
        })
    };
    keys.iter().filter_map(|key| Some((key.clone(), effect(key)?))).collect()
}

/// An object that goes stops holding others, so a chain can follow it. Returns whether any went.
fn remove_completed(index: &mut Index, effects: &BTreeMap<Key, Effect>) -> bool {
    let gone = effects
        .iter()
        .filter(|(_, effect)| **effect == Effect::CompleteDeletion)
        .map(|(key, _)| key)
        .collect_vec();
    for key in &gone {
        let feeds =
            index.feeds().map(|feed| feed.reader.resource).filter(|it| it.kind == key.kind).collect_vec();
        for resource in feeds {
            index.apply(resource, Update::Remove((*key).clone(), Version::default()));
        }
    }
    index.take_changes();
    !gone.is_empty()
}
