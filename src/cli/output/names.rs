//! How an object is named in a report.

use std::fmt;

use serde::{Serialize, Serializer};

use crate::api::Key;

/// A key in a report. As data it has a field for each part.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct Named(pub Key);

impl From<&Key> for Named {
    fn from(key: &Key) -> Self {
        Self(key.clone())
    }
}

impl fmt::Display for Named {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

impl Serialize for Named {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let Self(key) = self;
        let fields = [("group", key.kind.group()), ("kind", key.kind.name()), ("namespace", &key.namespace)];
        let fields = fields.into_iter().filter(|(_, value)| !value.is_empty());
        serializer.collect_map(fields.chain([("name", key.name.as_str())]))
    }
}
