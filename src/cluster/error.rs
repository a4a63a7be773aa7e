//! What can go wrong, in words that are safe for a log, an event or a status.

use std::time::Duration;

use itertools::Itertools;
use serde_json::Value;

use super::Call;
use crate::{extract::Undecodable, index::Failure};

const INVALID: [u16; 2] = [400, 422];
const MAX_MESSAGE_CHARS: usize = 400;

#[derive(Debug, thiserror::Error)]
pub enum ConnectError {
    #[error("there is no kubeconfig; set KUBECONFIG to a file that exists, or pass --kubeconfig")]
    Nothing,
    #[error("no usable kubeconfig ({0}); set KUBECONFIG, or pass --kubeconfig and --context")]
    Kubeconfig(#[from] kube::config::KubeconfigError),
    #[error("there is no kubeconfig, and the Pod's service account cannot be used ({0}); mount its token")]
    Pod(#[from] kube::config::InClusterError),
    #[error("the kubeconfig's credentials cannot be used ({0}); try them with `kubectl version`")]
    Credentials(#[from] Box<kube::Error>),
}

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Error {
    #[error("{message} ({code})")]
    Refused { code: u16, message: String },
    #[error("the API server cannot be reached: {0}")]
    Transport(String),
    #[error("the API server did not answer within {} s", .0.as_secs())]
    Timeout(Duration),
    #[error("{}", Undecodable)]
    Undecodable,
    #[error("the API server has gone back to an earlier resourceVersion, as after an etcd restore")]
    Rewound,
    #[error("the write was accepted without its finalizers, so a mutating webhook removes them")]
    Undone,
    #[error(
        "its namespace was removed before it was empty, and nothing in it can be changed until `kubectl create namespace {0}`"
    )]
    LostNamespace(String),
    #[error("its watch was stopped meanwhile")]
    Stopped,
    #[error("the write was called off")]
    Recalled,
}

impl Error {
    /// From a `Status` object. Where its message may quote a value, only the fields are named.
    pub(super) fn refusal(code: u16, status: &Value) -> Self {
        let message = if INVALID.contains(&code) {
            let causes = status["details"]["causes"].as_array().into_iter().flatten();
            let fields = causes.filter_map(|cause| cause["field"].as_str()).join(", ");
            format!("the API server found it invalid{}{fields}", if fields.is_empty() { "" } else { " at " })
        } else {
            status["message"].as_str().unwrap_or("the API server refused").to_owned()
        };
        let printable = message.chars().map(|c| if c.is_control() { ' ' } else { c });
        Self::Refused { code, message: printable.take(MAX_MESSAGE_CHARS).collect() }
    }

    /// What is left in a namespace whose finalizers were cleared still exists, and a write to it gets a 404.
    pub(super) fn lost_namespace(call: &Call, status: &Value) -> Option<Self> {
        let name = status["details"]["name"].as_str().filter(|name| call.is_within(name))?;
        (status["code"] == 404 && status["details"]["kind"] == "namespaces")
            .then(|| Self::LostNamespace(name.to_owned()))
    }

    /// Only the innermost cause says what happened.
    pub(super) fn transport(error: &dyn std::error::Error) -> Self {
        error.source().map_or_else(|| Self::Transport(error.to_string()), Self::transport)
    }

    pub fn code(&self) -> Option<u16> {
        if let Self::Refused { code, .. } = self { Some(*code) } else { None }
    }

    pub fn is_invalid(&self) -> bool {
        self.code().is_some_and(|code| INVALID.contains(&code))
    }

    /// The object has changed or gone since it was read, which is no fault.
    pub fn is_overtaken(&self) -> bool {
        matches!(self.code(), Some(404 | 409))
    }
}

impl From<kube::Error> for Error {
    fn from(error: kube::Error) -> Self {
        if let kube::Error::Api(status) = &error {
            return Self::refusal(status.code, &serde_json::to_value(status).unwrap_or_default());
        }
        Self::transport(&error)
    }
}

impl From<Undecodable> for Error {
    fn from(_: Undecodable) -> Self {
        Self::Undecodable
    }
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        Self { code: error.code(), message: error.to_string() }
    }
}
