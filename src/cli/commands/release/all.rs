//! `release --all`: finds marks by searching every kind, so it needs no operator, policy or CRD.

use std::{collections::HashSet, time::Duration};

use futures::{StreamExt, stream};

use super::unmark::{action, is_marked, unmark};
use crate::{
    api::{Resource, Span},
    cli::{
        change::{Consent, Outcome},
        machinery::{is_machinery, is_our_binding, remove},
        output::{count, progress},
        read::{CONCURRENT_CALLS, Scan, Sighting},
        session::Session,
    },
    cluster::Cluster,
};

/// How long an operator that still runs is given to betray itself.
const SECOND_LOOK: Duration = Duration::from_secs(2);

pub async fn release(session: &Session, consent: &Consent, force: bool) -> anyhow::Result<Outcome> {
    let cluster = &session.cluster;
    let Scan { found, unread } = search(cluster).await?;
    let is_machinery = |it: &Sighting| is_machinery(&it.key, &it.record);
    let (held, mut marked): (Vec<_>, Vec<_>) =
        found.into_iter().partition(|it| it.record.is_held() && !force);
    // A held object is explained and kept by its policy, so those stay for as long as it does.
    marked.retain(|it| held.is_empty() || !is_machinery(it));
    let mut outcome = consent.outcome();
    if !marked.is_empty() {
        let doomed = marked.iter().filter(|it| it.record.is_held()).count();
        let loss = (doomed > 0).then(|| format!(" {} will be gone for good.", count(doomed, "held object")));
        let found = format!("{} has refguard's marks on {}.", cluster.server, count(marked.len(), "object"));
        consent.ask(&format!("{found}{} Remove them?", loss.unwrap_or_default()))?;
    }
    let (machinery, targets): (Vec<_>, Vec<_>) = marked.iter().partition(|it| is_machinery(it));
    clear(cluster, &targets, consent.dry_run, &mut outcome).await;
    if outcome.problems.is_empty() {
        clear(cluster, &machinery, consent.dry_run, &mut outcome).await;
    }
    if !consent.dry_run && !marked.is_empty() && outcome.problems.is_empty() {
        tokio::time::sleep(SECOND_LOOK).await;
        let is_new = |it: &&Sighting| held.is_empty() || !(it.record.is_held() || is_machinery(it));
        let again = search(cluster).await?.found;
        let back: Vec<_> = again.iter().filter(is_new).collect();
        outcome.problems.extend(back.first().map(|first| {
            let (all, first) = (count(back.len(), "object"), &first.key);
            format!("marks are back on {all}, such as {first}; stop the operator first, or use `drain`")
        }));
    }
    outcome
        .problems
        .extend(held.iter().map(|it| {
            format!("{} is held; `undelete` it, or pass --force to complete its deletion", it.key)
        }));
    outcome.problems.extend(unread);
    Ok(outcome)
}

async fn search(cluster: &Cluster) -> anyhow::Result<Scan> {
    let catalog = cluster.catalog([].into()).await?;
    let served: HashSet<_> = catalog.served.iter().map(|served| served.resource.to_string()).collect();
    let [definitions, _] = Resource::definitions();
    let is_unserved = |it: &Sighting| it.resource == definitions && !served.contains(it.key.name.as_str());
    let is_ours = |it: &Sighting| is_marked(&it.record) || is_our_binding(&it.key);
    let mut scan =
        Scan::everything(cluster, &catalog, &Span::Cluster, |it| is_ours(it) || is_unserved(it)).await;
    let unserved = scan.found.iter().filter(|it| is_unserved(it));
    scan.unread
        .extend(unserved.map(|it| format!("`{}` has no served version, so this is incomplete", it.key.name)));
    scan.found.retain(is_ours);
    let mut unwritable = HashSet::new();
    for alike in scan.found.chunk_by_mut(|a, b| a.resource == b.resource) {
        let listed = alike[0].resource;
        match cluster.as_stored(listed).await {
            Ok(stored) => alike.iter_mut().for_each(|sighting| sighting.resource = stored),
            Err(error) => {
                scan.unread
                    .push(format!("`{listed}` is left as it is, for its stored version is unknown: {error}"));
                unwritable.insert(listed);
            }
        }
    }
    scan.found.retain(|it| !unwritable.contains(&it.resource));
    Ok(scan)
}

async fn clear(cluster: &Cluster, objects: &[&Sighting], dry_run: bool, outcome: &mut Outcome) {
    let clear_one = async |it: &Sighting| {
        if !dry_run {
            unmark(cluster, it, false).await?;
        }
        if !is_our_binding(&it.key) {
            return Ok(action(&it.record));
        }
        if !dry_run {
            remove(cluster, it.resource, &it.key).await?;
        }
        anyhow::Ok("deleted")
    };
    let bar = progress("Releasing", objects.len());
    let mut results =
        stream::iter(objects).map(async |it| (it, clear_one(it).await)).buffered(CONCURRENT_CALLS);
    while let Some((it, result)) = results.next().await {
        bar.inc(1);
        match result {
            Ok(action) => outcome.add(&it.key, action),
            Err(error) => outcome.problems.push(format!("{error:#}")),
        }
    }
}
