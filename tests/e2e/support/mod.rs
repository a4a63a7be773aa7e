//! What the tests share. Helpers panic at the caller's line, and a panic prints the operator's log.
//!
//! ```ignore
//! let world = World::start();
//! let _operator = world.operator(&[]);
//! world.policy("pods", pods_hold_secrets());
//! let secret = world.secret("default", "db");
//! let pod = world.pod("default", "web", &["db"]);
//! world.hold(&secret);
//! world.delete(&pod);
//! world.gone(&secret);
//! ```

mod admission;
mod checks;
mod fixtures;
mod installed;
mod pair;
mod render;
mod world;

use std::{
    fmt::Debug,
    path::{Path, PathBuf},
    sync::atomic::{AtomicUsize, Ordering::Relaxed},
    thread,
};

pub use anyhow::{Context, ensure};
pub use checks::metric;
pub use fixtures::*;
pub use installed::*;
pub use pair::Pair;
pub use render::{chart, kustomize};
pub use serde_json::{Value, json};
pub use testbed::{
    Key, Kind, Operator, Options, Output, Refusal, Signal,
    objects::*,
    proxy::{Fault, On, Proxy},
};
pub use world::World;

/// The binary under test.
pub fn refguard() -> &'static Path {
    Path::new(env!("CARGO_BIN_EXE_refguard"))
}

/// A file of this repository.
pub fn repository(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join(path)
}

/// [`repository`], as an argument for a command.
pub fn shipped(path: &str) -> String {
    repository(path).display().to_string()
}

/// The text of a file of this repository.
#[track_caller]
pub fn read(path: &str) -> String {
    std::fs::read_to_string(repository(path)).expect(path)
}

/// A file among the upstream manifests in `REFGUARD_TEST_DATA`. Without them, says that the test is skipped.
pub fn upstream(path: &str) -> Option<PathBuf> {
    let folder = std::env::var_os("REFGUARD_TEST_DATA");
    if folder.is_none() {
        let thread = thread::current();
        let note = format!("skipped {}: REFGUARD_TEST_DATA is not set\n", thread.name().unwrap_or_default());
        // Unlike `eprintln!`, this is shown for a test that passes.
        std::io::Write::write_all(&mut std::io::stderr(), note.as_bytes()).unwrap();
    }
    Some(Path::new(&folder?).join(path))
}

/// Repeats `check` until it passes, or panics with its last error.
#[track_caller]
pub fn wait<T>(what: &str, check: impl FnMut() -> anyhow::Result<T>) -> T {
    testbed::eventually(what, check).unwrap()
}

/// [`wait`] for a condition that has nothing to add when it does not hold.
#[track_caller]
pub fn wait_until(what: &str, mut holds: impl FnMut() -> bool) {
    wait(what, || holds().then_some(()).context("it never happened"));
}

/// Runs the cases, each with a prefix for a [`Pair`] and in a thread named after it.
pub fn side_by_side<T: Debug + Send>(cases: impl IntoIterator<Item = T>, check: impl Fn(&str, T) + Sync) {
    thread::scope(|scope| {
        for (number, case) in cases.into_iter().enumerate() {
            let (check, thread) = (&check, thread::Builder::new().name(format!("{case:?}")));
            thread.spawn_scoped(scope, move || check(&format!("Case{number}"), case)).unwrap();
        }
    });
}

/// A name that no other call has returned.
pub fn unique(prefix: &str) -> String {
    static SERIAL: AtomicUsize = AtomicUsize::new(0);
    format!("{prefix}-{}", SERIAL.fetch_add(1, Relaxed))
}

/// Asserts that `text` contains each of `parts`.
#[track_caller]
pub fn assert_mentions(text: &str, parts: &[&str]) {
    for part in parts {
        assert!(text.contains(part), "{part:?} is missing from:\n{text}");
    }
}
