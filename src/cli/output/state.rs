//! Where an object stands with refguard, by its own metadata.

use std::fmt;

use console::{StyledObject, style};
use serde::Serialize;

use crate::extract::Record;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
pub enum State {
    Unprotected,
    Protected,
    Held,
    /// It was deleted, and refguard is not what keeps it.
    Terminating,
}

impl State {
    pub fn of(record: &Record) -> Self {
        match (record.is_terminating(), record.marks().any()) {
            (false, false) => Self::Unprotected,
            (false, true) => Self::Protected,
            (true, true) => Self::Held,
            (true, false) => Self::Terminating,
        }
    }

    pub fn paint(self, text: String) -> StyledObject<String> {
        match self {
            Self::Unprotected => style(text),
            Self::Protected => style(text).green(),
            Self::Held | Self::Terminating => style(text).yellow(),
        }
    }
}

impl fmt::Display for State {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Debug::fmt(self, f)
    }
}
