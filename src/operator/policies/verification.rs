//! Finds out whether the watch on policies is up to date, which a replica must know before it
//! takes over, and a standby before it adds a finalizer.

use std::{
    collections::BTreeMap,
    time::{Duration, Instant},
};

use super::Message;
use crate::{
    api::{Name, ReferencePolicy, Resource, Version},
    cluster::Error,
    decide::{Listing, Need},
    operator::{Scene, retry::Retry},
};

const LONGEST_RETRY: Duration = Duration::from_secs(1);

#[derive(Default)]
pub(super) struct Verification {
    /// When the last list began that the watch was found equal to.
    pub passed: Option<Instant>,
    retry: Retry,
}

impl Verification {
    pub fn begin(&mut self, scene: &Scene<'_>) {
        if self.retry.begin(scene.now) {
            let need = Need::all(Resource::of::<ReferencePolicy>());
            scene
                .context
                .spawn(|context| async move { Message::Listed(context.cluster.listing(&need).await) });
        }
    }

    pub fn finish(&mut self, watched: &BTreeMap<Name, ReferencePolicy>, listed: Result<Listing, Error>) {
        let is_equal = |Listing { objects, .. }| {
            objects.len() == watched.len()
                && objects.into_iter().all(|(key, at)| watched.get(&key.name).map(Version::of) == Some(at))
        };
        if listed.is_ok_and(is_equal) {
            self.passed = self.retry.running_since();
            self.retry.succeed();
        } else {
            self.retry.back_off(LONGEST_RETRY);
        }
    }
}
