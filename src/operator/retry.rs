//! Paces a call that must not overlap itself.

use std::time::{Duration, Instant};

use crate::cluster::back_off;

const FIRST: Duration = Duration::from_millis(100);

#[derive(Debug, Default)]
pub(super) struct Retry {
    running_since: Option<Instant>,
    not_before: Option<Instant>,
    attempts: u32,
}

impl Retry {
    pub fn may_begin(&self, now: Instant) -> bool {
        self.running_since.is_none() && self.not_before.is_none_or(|earliest| earliest <= now)
    }

    /// Whether the call may begin. If so, it counts as running.
    pub fn begin(&mut self, now: Instant) -> bool {
        let may = self.may_begin(now);
        if may {
            self.running_since = Some(now);
        }
        may
    }

    pub fn running_since(&self) -> Option<Instant> {
        self.running_since
    }

    pub fn succeed(&mut self) {
        *self = Self::default();
    }

    /// Ends the call, and puts off the next one for longer each time.
    pub fn back_off(&mut self, longest: Duration) {
        self.attempts = self.attempts.saturating_add(1);
        self.running_since = None;
        self.not_before = Some(Instant::now() + back_off(self.attempts, FIRST, longest));
    }

    /// Forgets earlier failures.
    pub fn hurry(&mut self) {
        (self.not_before, self.attempts) = (None, 0);
    }
}
