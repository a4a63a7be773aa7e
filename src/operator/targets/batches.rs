//! Gathers the releases that need the same reads, so that one confirmation serves them all.

use std::{
    collections::{BTreeSet, HashMap, VecDeque},
    sync::Arc,
    time::{Duration, Instant},
};

use crate::{api::Key, decide::Need};

pub(super) type Needs = Arc<BTreeSet<Need>>;

const CONCURRENT: usize = 8;
/// A confirmation that takes longer than this no longer keeps others from starting, up to a hard limit.
const SLOW: Duration = Duration::from_millis(500);
const CONCURRENT_WITH_SLOW: usize = 128;
const LONGEST_DEFERRAL: Duration = Duration::from_secs(2);

#[derive(Default)]
pub(super) struct Batches {
    waiting: HashMap<Needs, Vec<Key>>,
    /// The batches that are waiting and whose needs are not being read, oldest first.
    turns: VecDeque<Needs>,
    running: HashMap<Needs, Instant>,
    /// Confirmed targets that wait for the end of a burst, and until when at most.
    deferred: HashMap<Needs, (Instant, Vec<Key>)>,
}

/// What becomes of confirmed targets.
pub(super) struct Turn {
    pub keys: Vec<Key>,
    /// They wait until then, or until a later turn lets them go.
    pub deferred_until: Option<Instant>,
}

impl Batches {
    pub fn waiting(&self) -> usize {
        self.waiting.values().map(Vec::len).sum()
    }

    pub fn is_idle(&self) -> bool {
        self.waiting.is_empty() && self.running.is_empty()
    }

    pub fn push(&mut self, needs: BTreeSet<Need>, key: Key) {
        let needs = Arc::new(needs);
        if !self.waiting.contains_key(&needs) && !self.running.contains_key(&needs) {
            self.turns.push_back(Arc::clone(&needs));
        }
        self.waiting.entry(needs).or_default().push(key);
    }

    /// The needs count as being read until [`Self::finish`].
    pub fn pop(&mut self, now: Instant) -> Option<(Needs, Vec<Key>)> {
        let prompt = self.running.values().filter(|began| now < **began + SLOW);
        if self.turns.is_empty() || prompt.count() >= CONCURRENT || self.running.len() >= CONCURRENT_WITH_SLOW
        {
            return None;
        }
        let (needs, keys) = self.waiting.remove_entry(&self.turns.pop_front()?)?;
        self.running.insert(Arc::clone(&needs), now);
        Some((needs, keys))
    }

    /// Our own writes advance the cluster's version like any others. Amid a burst of deletions they
    /// would make its last fence miss, and cost a whole list. So if the same large kind is about to be
    /// confirmed again, the `cleared` targets wait a little, and all are released together.
    pub fn finish(&mut self, needs: &Needs, is_fenced: bool, cleared: Vec<Key>, now: Instant) -> Turn {
        self.running.remove(needs);
        let more_are_waiting = self.waiting.contains_key(needs);
        if more_are_waiting {
            self.turns.push_back(Arc::clone(needs));
        }
        let (until, mut keys) = self.deferred.remove(needs).unwrap_or((now + LONGEST_DEFERRAL, Vec::new()));
        if more_are_waiting && is_fenced && now < until {
            keys.extend_from_slice(&cleared);
            self.deferred.insert(Arc::clone(needs), (until, keys));
            return Turn { keys: cleared, deferred_until: Some(until) };
        }
        Turn { keys: [cleared, keys].concat(), deferred_until: None }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::api::Resource;

    /// Confirms one target after another, each arriving while the one before is being confirmed.
    /// Returns how many targets each confirmation lets go, or `None` if it defers its own.
    fn burst(length: u32, gap: Duration, is_fenced: bool) -> Vec<Option<usize>> {
        let resource = Resource::namespaces();
        let needs = || BTreeSet::from([Need::all(resource)]);
        let key = |number: u32| Key::new(resource.kind, "", &number.to_string());
        let (mut batches, start) = (Batches::default(), Instant::now());
        batches.push(needs(), key(0));
        let turns = (1..=length).map(|next| {
            let now = start + gap * next;
            let (running, keys) = batches.pop(now).unwrap();
            if next < length {
                batches.push(needs(), key(next));
                assert!(batches.pop(now).is_none(), "the same needs are read twice at once");
            }
            let Turn { keys, deferred_until } = batches.finish(&running, is_fenced, keys, now);
            deferred_until.is_none().then_some(keys.len())
        });
        let turns = turns.collect();
        assert!(batches.is_idle() && batches.deferred.is_empty());
        turns
    }

    #[test]
    fn a_burst_in_a_fenced_kind_is_released_at_its_end_or_after_two_seconds() {
        let [brief, long] = [10, 1100].map(Duration::from_millis);
        assert_eq!(burst(1, brief, true), [Some(1)]);
        assert_eq!(burst(3, brief, true), [None, None, Some(3)]);
        assert_eq!(burst(5, long, true), [None, None, Some(3), None, Some(2)]);
        assert_eq!(burst(3, brief, false), [Some(1); 3]);
    }
}
