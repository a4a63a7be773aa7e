//! refguard keeps a finalizer on each Kubernetes object that another one refers to.
//!
//! ```text
//! policies ──► compile ──► watches ──► extract ──► index ──► decide ──► confirm ──► write
//! ```
//!
//! [`compile`], [`extract`], [`index`] and [`decide`] are pure and synchronous, and each imports
//! only those before it. [`cluster`] talks to the API server. [`operator`] and [`cli`] join the two.

pub mod api;
pub mod cli;
pub mod cluster;
pub mod compile;
pub mod decide;
pub mod extract;
pub mod index;
pub mod operator;
mod shell;
