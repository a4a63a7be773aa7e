//! A confirmation, one request or reply at a time, so that anything can happen in between.

use std::{
    collections::{BTreeSet, HashMap},
    mem,
};

use refguard::{
    api::Key,
    decide::{Basis, Confirmation, Findings, Listing, Need, Verdict, decide},
};

use super::{Action, Operator, id_of, kind_of, policies::Sweep, watch::version};
use crate::{cluster::Cluster, count, judge::Grounds};

pub struct Round {
    pub confirmation: Confirmation,
    began: u64,
    began_at: u64,
    reads: Vec<(Need, Read)>,
    /// It confirms this, rather than verdicts.
    pub sweep: Option<Sweep>,
}

enum Read {
    Unasked,
    Fenced(u64),
    Listed(Listing),
    Fetching(Vec<Key>),
}

impl Operator {
    pub(super) fn begin_round(&mut self, cluster: &Cluster) {
        if !self.process.proposals.is_empty() && self.process.rounds.len() < 3 {
            let proposals = mem::take(&mut self.process.proposals);
            self.confirm(cluster, proposals, None);
        }
    }

    pub(super) fn confirm(
        &mut self,
        cluster: &Cluster,
        proposals: HashMap<Key, Basis>,
        sweep: Option<Sweep>,
    ) {
        note!("  confirming {:?} from r{}", proposals.keys().collect::<BTreeSet<_>>(), cluster.revision());
        let needs: BTreeSet<_> = proposals.values().flat_map(|basis| basis.needs.clone()).collect();
        let confirmation = Confirmation::begin(&self.process.index, proposals, self.now());
        let reads = needs.into_iter().map(|need| (need, Read::Unasked)).collect();
        let round = Round { confirmation, began: cluster.revision(), began_at: self.seconds, reads, sweep };
        self.process.rounds.push(round);
    }

    pub(super) fn advance_round(&mut self, cluster: &mut Cluster, may_fail: bool) {
        let Some(chosen) = self.rng.choice(0..self.process.rounds.len()) else { return };
        let mut round = self.process.rounds.swap_remove(chosen);
        let Some(chosen) = self.rng.choice(0..round.reads.len()) else { return self.finish(cluster, &round) };
        if may_fail && self.rng.u8(..40) == 0 {
            count("confirmation failed");
            return self.process.queue.extend(round.confirmation.targets().cloned());
        }
        let (need, read) = round.reads.swap_remove(chosen);
        let next = self.read(cluster, &need, read, &mut round.confirmation.findings);
        round.reads.extend(next.map(|next| (need, next)));
        self.process.rounds.push(round);
    }

    /// Returns what is left to do for this need.
    fn read(&mut self, cluster: &Cluster, need: &Need, read: Read, findings: &mut Findings) -> Option<Read> {
        let feed = self.process.index.feed(need.resource);
        match read {
            Read::Unasked if self.rng.bool() => Some(Read::Fenced(cluster.revision())),
            Read::Fenced(fence) if feed.is_some_and(|it| it.applied.has_reached(&version(fence))) => {
                count("confirmed by fence");
                None
            }
            Read::Unasked | Read::Fenced(_) => {
                note!("  listing {} in {:?} at r{}", need.resource, need.span, cluster.revision());
                let objects = cluster.now().iter().filter(|(id, _)| id.kind == kind_of(need.resource.kind));
                let objects = objects
                    .map(|(id, it)| {
                        (Key::new(need.resource.kind, id.namespace, id.name), version(it.version))
                    })
                    .filter(|(key, _)| need.span.contains(key));
                Some(Read::Listed(Listing {
                    version: version(cluster.revision()),
                    objects: objects.collect(),
                }))
            }
            Read::Listed(listing) => {
                count("confirmed by list");
                let (found, mut unseen) = Findings::compare(&self.process.index, need, &listing);
                findings.merge(found);
                unseen.sort();
                (!unseen.is_empty()).then_some(Read::Fetching(unseen))
            }
            Read::Fetching(mut keys) => {
                let id = id_of(cluster.now(), &keys.pop()?);
                if let Some((id, feed)) = id.zip(feed) {
                    findings.add(&feed.reader.read(&cluster.now()[&id].json(id)).unwrap().1);
                }
                Some(Read::Fetching(keys))
            }
        }
    }

    fn finish(&mut self, cluster: &mut Cluster, round: &Round) {
        let confirmation = &round.confirmation;
        if let Some(sweep) = &round.sweep {
            return self.finish_sweep(cluster, sweep, confirmation, round.began);
        }
        let policies = self.process.policies.iter().map(|(name, known)| (*name, known.stored.clone()));
        let age_in_seconds = self.seconds - round.began_at;
        let grounds = Grounds { began: round.began, age_in_seconds, policies: policies.collect() };
        for key in confirmation.targets().collect::<BTreeSet<_>>() {
            // If it has no basis any more, whatever changed that has queued it.
            let (basis, action) = match decide(&self.process.index, key) {
                Verdict::Release { keep, basis } => (basis, Action::Release(keep, grounds.clone())),
                Verdict::Leaked { basis, .. } => (basis, Action::Delete(grounds.clone())),
                _ => continue,
            };
            if confirmation.permits(&self.process.index, key, &basis, self.now()) {
                self.send(key, action);
            } else {
                count(if confirmation.vetoes(key) { "vetoed" } else { "confirmation outdated" });
                self.process.queue.insert(key.clone());
            }
        }
    }
}
