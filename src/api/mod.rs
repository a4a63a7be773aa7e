//! What refguard shares with the cluster: the ReferencePolicy resource, the marks that it
//! leaves on objects, and the names by which it knows them.

pub mod marks;
mod names;
mod spec;
mod status;

pub use names::{Key, Kind, Name, Resource, Span, Version};
pub use spec::*;
pub use status::*;

/// The operator's own namespace, where nothing says otherwise.
pub const DEFAULT_HOME: &str = "refguard-system";

/// A hash that is the same in every process and release, so it may be stored.
pub fn fingerprint(value: &impl serde::Serialize) -> u64 {
    use std::hash::Hasher;
    let mut hasher = fnv::FnvHasher::default();
    hasher.write(&serde_json::to_vec(value).unwrap_or_default());
    hasher.finish()
}
