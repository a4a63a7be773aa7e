//! What one policy amounts to across the whole index.

use itertools::Itertools;

use super::{Resolution, is_exempt, leaked_under, wanted_by};
use crate::{
    api::{Counts, Key, Mode, Protect, Span},
    compile::Plan,
    extract::Record,
    index::{Index, Policy},
};

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Census {
    pub counts: Counts,
    /// How many objects could not be read whole.
    pub troubled: usize,
    /// The first of them, and why.
    pub first_trouble: Option<(Key, String)>,
    /// The first referrer with an ignored reference, and what that names.
    pub first_ignored: Option<(Key, Key)>,
}

impl Census {
    /// Takes time in proportion to the policy's referrers and targets.
    pub fn of(index: &Index, policy: &Policy) -> Self {
        let mut census = Self::default();
        census.add(index, policy, &Span::Cluster);
        census
    }

    /// Counts the objects in one span.
    pub fn add(&mut self, index: &Index, policy: &Policy, span: &Span) {
        let Some(plan) = policy.plan.as_deref() else { return };
        let referrers = plan.referrers.iter().map(|referrer| referrer.resource).unique();
        for (key, record) in referrers.filter_map(|it| index.feed(it)).flat_map(|feed| feed.within(span)) {
            self.add_referrer(index, plan, key, record);
        }
        let targets = plan.target_resources().into_iter().filter_map(|it| index.target_feed(it.kind));
        for (key, record) in targets.flat_map(|feed| feed.within(span)) {
            self.add_target(index, policy, plan, key, record);
        }
        for feed in index.feeds() {
            let suspicions = feed.suspects.suspicions().filter(|it| it.plan == plan.id);
            let keys = suspicions.flat_map(|it| feed.suspects.within(it, span)).unique();
            for (key, record) in keys.filter_map(|key| Some((key, feed.get(key)?))) {
                self.add_trouble(plan, key, record);
            }
        }
    }

    fn add_trouble(&mut self, plan: &Plan, key: &Key, record: &Record) {
        let Some(trouble) = record.troubles.iter().find(|trouble| trouble.plan == plan.id) else { return };
        self.troubled += 1;
        if self.first_trouble.as_ref().is_none_or(|(first, _)| key < first) {
            self.first_trouble = Some((key.clone(), trouble.message.clone()));
        }
    }

    fn add_referrer(&mut self, index: &Index, plan: &Plan, key: &Key, record: &Record) {
        let mut last = None;
        for edge in record.edges.iter().filter(|edge| edge.plan == plan.id) {
            if last.replace(&edge.target) == Some(&edge.target) {
                continue;
            }
            match Resolution::of(index, edge) {
                Resolution::Ignored => {
                    self.counts.ignored += 1;
                    if self.first_ignored.as_ref().is_none_or(|(first, _)| key < first) {
                        self.first_ignored = Some((key.clone(), edge.target.clone()));
                    }
                }
                Resolution::Dangling => self.counts.dangling += 1,
                Resolution::Found | Resolution::Unknown => {}
            }
        }
        self.counts.referrers += u32::from(last.is_some());
    }

    fn add_target(&mut self, index: &Index, policy: &Policy, plan: &Plan, key: &Key, record: &Record) {
        self.counts.unreferenced += u32::from(leaked_under(index, policy, key, record).is_some());
        let is_marked = plan.mode == Mode::Audit || record.marks().any();
        if !is_marked || plan.protect == Protect::Never || is_exempt(index, key, record) {
            return;
        }
        if record.is_terminating() {
            let is_held = u32::from(index.counting_links(key, record, plan.id).next().is_some());
            self.counts.protected += is_held;
            self.counts.held += is_held;
        } else if !policy.draining {
            self.counts.protected += u32::from(wanted_by(index, plan, key, record).any());
        }
    }
}
