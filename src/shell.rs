//! Words for the commands that refguard suggests, safe to paste. RBAC names may hold nearly any character.

use std::ffi::OsStr;

use shell_quote::{Bash, QuoteRefExt};

use crate::api::Key;

/// One word, in printable ASCII.
pub fn quoted(word: impl AsRef<OsStr>) -> String {
    word.as_ref().as_encoded_bytes().quoted(Bash)
}

/// What names an object on a command line.
pub fn arguments(key: &Key) -> String {
    match key.namespace.as_str() {
        "" => quoted(key.kubectl_name()),
        namespace => format!("{} -n {}", quoted(key.kubectl_name()), quoted(namespace)),
    }
}
