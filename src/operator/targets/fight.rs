//! Paces the putting back of a finalizer that something else keeps removing.

use std::time::{Duration, Instant};

use crate::{
    cluster::back_off,
    operator::{Scene, events::Subject},
};

/// A finalizer is put back at once this many times.
const FREE_STRIPS: u32 = 2;
const WARN_AT_STRIPS: u32 = 5;
const FIRST_TRUCE: Duration = Duration::from_millis(500);
const LONGEST_TRUCE: Duration = Duration::from_secs(30);
const FORGOTTEN_AFTER: Duration = Duration::from_mins(1);

pub(super) struct Fight {
    strips: u32,
    /// The finalizer is not put back before then.
    pub truce_until: Instant,
    /// Unless the finalizer is removed again.
    pub ends: Instant,
}

impl Fight {
    /// The fight as it stands after one more strip.
    pub fn escalate(earlier: Option<&Self>, scene: &Scene<'_>, subject: &Subject<'_>) -> Self {
        let strips = earlier.map_or(0, |fight| fight.strips).saturating_add(1);
        if strips >= WARN_AT_STRIPS && scene.authority.leads {
            report(scene, subject, strips);
        }
        let truce = match strips.saturating_sub(FREE_STRIPS) {
            0 => Duration::ZERO,
            rounds => back_off(rounds, FIRST_TRUCE, LONGEST_TRUCE),
        };
        Self { strips, truce_until: scene.now + truce, ends: scene.now + FORGOTTEN_AFTER }
    }
}

fn report(scene: &Scene<'_>, subject: &Subject<'_>, strips: u32) {
    scene.context.metrics.count_fight(subject.key.kind);
    if strips.is_multiple_of(WARN_AT_STRIPS) && (strips / WARN_AT_STRIPS).is_power_of_two() {
        let note = format!(
            "Its finalizer has been removed {strips} times in a row, and it is unprotected in between. \
             Make what writes it keep other finalizers, or annotate it with refguard.io/skip=true."
        );
        scene.context.events.warning(subject, "FinalizerFight", &note);
    }
}
