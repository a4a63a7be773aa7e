//! Calls off a release or deletion in flight, which a webhook can keep waiting long after its confirmation.
//!
//! The caller hangs up, and the API server then drops a request that it has not yet stored.

use std::sync::Arc;

use tokio::sync::Notify;

use super::action::Action;
use crate::{
    api::{Key, marks::Marks},
    decide::{Verdict, decide},
    extract::Record,
    index::Index,
};

#[derive(Clone)]
pub(super) struct Recall {
    signal: Arc<Notify>,
    action: Action,
    /// A new version would not show that the write is over. The API server checks a patch's version before
    /// the webhooks. If it removes the last finalizer, only a server with a watch cache checks again.
    before: (Marks, bool),
}

impl Recall {
    pub fn new(action: &Action, record: &Record) -> Self {
        Self { signal: Arc::default(), action: action.clone(), before: what_it_changes(record) }
    }

    /// Signals if the write has yet to show, and goes further than the verdict now does.
    pub fn reconsider(&self, index: &Index, key: &Key) {
        if index.target(key).map(what_it_changes) != Some(self.before) {
            return;
        }
        match (&self.action, decide(index, key)) {
            (Action::Release(left), Verdict::Release { keep, .. }) if left.covers(keep) => {}
            (Action::Delete(by), Verdict::Leaked { policy, .. }) if *by == policy => {}
            _ => self.signal.notify_one(),
        }
    }

    pub async fn signalled(&self) {
        self.signal.notified().await;
    }
}

fn what_it_changes(record: &Record) -> (Marks, bool) {
    (record.marks(), record.is_terminating())
}
