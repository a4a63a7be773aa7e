//! A private Kubernetes control plane for refguard's demo, tests and benchmarks.
//!
//! A [`Cluster`] is a real etcd and API server on loopback, an [`Api`] talks to it, an [`Operator`]
//! is `refguard run` as a child process, and a [`Proxy`] between the two injects faults. Calls
//! block, so use threads for concurrency. Dropping a handle ends what it started.

mod api;
pub mod binaries;
mod cluster;
pub mod objects;
mod operator;
mod port;
mod process;
pub mod proxy;
pub mod soak;
mod wait;

use std::sync::LazyLock;

pub use api::{Api, Event, Refusal, Watch};
pub use cluster::{Cluster, OPERATOR_USERS, Options, TENANT};
pub use objects::{Key, Kind};
pub use operator::Operator;
pub use port::Port;
pub use process::{Output, Process, Sandbox, peak_rss};
pub use rustix::process::Signal;
pub use wait::{PATIENCE, eventually, within};

/// Drives the clients, watches and proxies behind the blocking calls.
pub static RUNTIME: LazyLock<tokio::runtime::Runtime> =
    LazyLock::new(|| tokio::runtime::Runtime::new().expect("a tokio runtime starts"));
