//! The targets whose calls keep failing, for the log and for their policies' status.

use std::collections::{BTreeMap, BTreeSet};

use crate::{
    api::{Key, Kind},
    cluster::Error,
};

/// A failure is reported once it has happened this often in a row.
const PERSISTENT: u32 = 3;

#[derive(Default)]
pub(in crate::operator) struct Faults(BTreeMap<Key, String>);

impl Faults {
    pub(super) fn note(&mut self, key: &Key, failures: u32, verb: &str, error: &Error) {
        if failures < PERSISTENT {
            return;
        }
        let is_new = self.0.insert(key.clone(), format!("cannot {verb} {key}: {error}")).is_none();
        // One cause can fail thousands of targets.
        if is_new && self.0.len().is_power_of_two() {
            tracing::warn!(object = %key, %error, failing = self.0.len(), "cannot {verb} it");
        }
    }

    pub(super) fn clear(&mut self, key: &Key) {
        self.0.remove(key);
    }

    pub fn first_among(&self, kinds: &BTreeSet<Kind>) -> Option<&str> {
        let first =
            |kind: &Kind| self.0.range(Key::new(*kind, "", "")..).next().filter(|(key, _)| key.kind == *kind);
        kinds.iter().find_map(first).map(|(_, message)| message.as_str())
    }
}
