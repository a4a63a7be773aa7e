//! Whether a reference leads anywhere.

use serde::Serialize;

use crate::{
    extract::Edge,
    index::{Feed, Index},
};

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub enum Resolution {
    Found,
    /// The target does not exist, or has another uid than the reference asks for.
    Dangling,
    /// It leads into another namespace, and the policy does not allow that.
    Ignored,
    /// The target's kind could not be read.
    Unknown,
}

impl Resolution {
    pub fn of(index: &Index, edge: &Edge) -> Self {
        match index.target(&edge.target) {
            _ if edge.ignored => Self::Ignored,
            Some(target) if edge.means(target) => Self::Found,
            _ if index.target_feed(edge.target.kind).is_some_and(Feed::is_synced) => Self::Dangling,
            _ => Self::Unknown,
        }
    }
}
