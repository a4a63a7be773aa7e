//! End-to-end tests: the real binary against a real control plane, one module per feature.
//!
//! They are one test binary so that they link once and share one pool of threads.

#![allow(clippy::needless_for_each, reason = "one line for each step keeps a scenario readable")]
#![allow(clippy::similar_names, reason = "a `user` and what is `used` are the subject")]

mod support;

mod admission;
mod api_server;
mod argo_cd;
mod broker_accounts;
mod cli;
mod confirmation;
mod crd_removal;
mod deadlocks;
mod demo;
mod draining;
mod expressions;
mod failover;
mod harness;
mod held;
mod install;
mod knative;
mod leaks;
mod lifecycle;
mod manual;
mod modes;
mod outages;
mod presets;
mod process;
mod references;
mod relisting;
mod request_faults;
mod requests;
mod scope;
mod slow_webhooks;
mod soak;
mod strimzi;
mod validation;
mod workloads;
