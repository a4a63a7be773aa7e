//! Keeps the counts in status up to date, without getting in the way of the work that they count.

use std::{
    collections::BTreeMap,
    mem,
    time::{Duration, Instant},
};

use crate::{
    api::{Name, Span},
    decide::Census,
    operator::Scene,
};

/// Counts follow late, so that their writes come in no burst, and not amid the work that changed them.
const DELAY: Duration = Duration::from_secs(2);
/// Counting takes no more than one part in this many of the time.
const SHARE: u32 = 100;
/// After this long, the remaining namespaces wait for another turn of the loop.
const TURN: Duration = Duration::from_millis(5);

#[derive(Default)]
pub(super) struct Recount {
    due: Option<Instant>,
    uncounted: Vec<Span>,
    so_far: BTreeMap<Name, Census>,
    took: Duration,
}

impl Recount {
    pub fn schedule(&mut self) {
        self.due.get_or_insert_with(|| Instant::now() + DELAY.max(self.took * SHARE));
    }

    /// For a policy that has changed since the count began.
    pub fn leave_out(&mut self, policy: &str) {
        if self.so_far.remove(policy).is_some() {
            self.schedule();
        }
    }

    /// Each policy's census once the count is complete, and until then none.
    pub fn advance(&mut self, Scene { index, now, .. }: &Scene<'_>) -> BTreeMap<Name, Census> {
        if self.uncounted.is_empty() && self.due.take_if(|due| *due <= *now).is_some() {
            self.so_far = index.policies().iter().map(|it| (it.name.clone(), Census::default())).collect();
            (self.uncounted, self.took) = (index.occupied_spans(), Duration::ZERO);
        }
        let began = Instant::now();
        while let Some(span) = self.uncounted.pop() {
            for policy in index.policies() {
                if let Some(census) = self.so_far.get_mut(&policy.name) {
                    census.add(index, policy, &span);
                }
            }
            if began.elapsed() >= TURN || self.uncounted.is_empty() {
                self.took += began.elapsed();
                self.due = self.due.map(|due| due.max(Instant::now() + self.took * SHARE));
                break;
            }
        }
        if self.uncounted.is_empty() { mem::take(&mut self.so_far) } else { BTreeMap::new() }
    }
}
