//! What a replica may do, by whether it holds the Lease and how well it knows the policies.

use std::time::{Duration, Instant};

/// How long a standby trusts that no policy has changed behind its watch.
pub(super) const POLICIES_TRUSTED_FOR: Duration = Duration::from_secs(1);

#[derive(Clone, Copy)]
pub(super) enum Term {
    /// There is no election.
    Unopposed,
    Vacant,
    Held {
        since: Instant,
        until: Instant,
    },
}

/// What this replica may do.
#[derive(Clone, Copy)]
pub(super) struct Authority {
    /// It may release, delete and write status.
    pub leads: bool,
    /// It may add finalizers.
    pub may_protect: bool,
    /// Other replicas may be adding them too.
    pub is_shared: bool,
}

impl Term {
    pub fn extend(&mut self, until: Option<Instant>) {
        let now = Instant::now();
        *self = match (*self, until) {
            (_, None) => Self::Vacant,
            (Self::Held { since, .. }, Some(until)) if self.is_held(now) => Self::Held { since, until },
            (_, Some(until)) => Self::Held { since: now, until },
        };
    }

    pub fn is_held(self, now: Instant) -> bool {
        matches!(self, Self::Held { until, .. } if now < until)
    }

    /// `verified` is when the watched policies were last found equal to a list of them. A new leader
    /// must know what the old one recorded, and a standby must not mark for a policy that has gone.
    pub fn authority(self, verified: Option<Instant>, now: Instant) -> Authority {
        let leads = match self {
            Self::Unopposed => true,
            Self::Vacant => false,
            Self::Held { since, .. } => self.is_held(now) && verified >= Some(since),
        };
        let is_fresh = verified.is_some_and(|at| now < at + POLICIES_TRUSTED_FOR);
        Authority { leads, may_protect: leads || is_fresh, is_shared: !matches!(self, Self::Unopposed) }
    }
}
