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
    uid: Box<str>,
    /// A new version would not show that the write is over. The API server checks a patch's version before
    /// the webhooks. If it removes the last finalizer, only a server with a watch cache checks again.
    before: (Marks, bool),
}

impl Recall {
    pub fn new(action: &Action, record: &Record) -> Self {
        Self {
            signal: Arc::default(),
            action: action.clone(),
            uid: record.uid.clone(),
            before: what_it_changes(record),
        }
    }

    /// Signals if the write could hit another object, goes further than the verdict now does, or delays protection.
    pub fn reconsider(&self, index: &Index, key: &Key) {
        let Some(record) = index.target(key) else { return };
        let may_go_on = match (&self.action, decide(index, key)) {
            _ if record.uid != self.uid => false,
            (_, Verdict::Protect(_)) => false,
            _ if what_it_changes(record) != self.before => true,
            (Action::Release(left), Verdict::Release { keep, .. }) => left.covers(keep),
            (Action::Delete(by), Verdict::Leaked { policy, .. }) => *by == policy,
            _ => false,
        };
        if !may_go_on {
            self.signal.notify_one();
        }
    }

    pub async fn signalled(&self) {
        self.signal.notified().await;
    }
}

fn what_it_changes(record: &Record) -> (Marks, bool) {
    (record.marks(), record.is_terminating())
}
