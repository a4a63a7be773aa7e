//! What all of the operator's parts may look at, and none of them owns.

use std::time::Instant;

use super::{
    Context, Policies,
    feeds::Feeds,
    term::{Authority, Term},
};
use crate::index::{Health, Index};

pub(super) struct Shared {
    pub context: Context,
    pub index: Index,
    pub feeds: Feeds,
    pub term: Term,
}

/// The state of things at one moment.
pub(super) struct Scene<'a> {
    pub context: &'a Context,
    pub index: &'a Index,
    pub feeds: &'a Feeds,
    pub authority: Authority,
    /// No list or first check is under way, so the index is as complete as it will get.
    pub is_synced: bool,
    pub now: Instant,
}

impl Shared {
    pub fn scene(&self, policies: &Policies) -> Scene<'_> {
        let (Self { context, index, feeds, term }, now) = (self, Instant::now());
        let is_synced = policies.are_known() && index.feeds().all(|feed| feed.health != Health::Listing);
        Scene {
            context,
            index,
            feeds,
            authority: term.authority(policies.verified_at(), now),
            is_synced,
            now,
        }
    }
}
