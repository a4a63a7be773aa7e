//! Tests of compile, extract, index and decide, on what the simulation does not reach.

mod confirming;
mod cycles;
mod deciding;
mod history;
mod parsing;
mod references;
mod scale;
mod schemas;
mod support;
