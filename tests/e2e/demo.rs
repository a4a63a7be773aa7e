//! The demo, run as a newcomer runs it.

use std::{env, fs, path::Path};

use testbed::{PATIENCE, Sandbox, binaries::Tool};

use crate::support::*;

#[test]
fn the_demo_tells_its_story_on_a_cluster_of_its_own_and_ctrl_c_leaves_nothing() {
    let sandbox = Sandbox::new().unwrap();
    fs::write(sandbox.path("kubeconfig"), "reading the user's kubeconfig would fail: [").unwrap();
    let mut command = sandbox.command(repository("scripts/demo"));
    // Build scripts watch what Cargo sets for a test, so a nested Cargo would build everything again.
    for (name, _) in
        env::vars().filter(|(name, _)| name.starts_with("CARGO_PKG_") || name.starts_with("CARGO_MANIFEST_"))
    {
        command.env_remove(name);
    }
    let demo = sandbox.spawn("demo", command.arg("--keep")).unwrap();
    // It may have to be compiled first.
    let kubeconfig = demo.within(PATIENCE * 10, "is over", || demo.printed("export KUBECONFIG=")).unwrap();

    let log = demo.log();
    let (story, ending) = log.split_once("$ refguard why").unwrap();
    assert_mentions(story, &["[refguard.io/in-use]", "DeletionHeld", "No resources found"]);
    assert_mentions(
        ending.split_once("$ refguard undelete").unwrap().0,
        &["run-tests", "spec.trigger.service"],
    );
    let kubectl = |line: &str| {
        let mut kubectl = sandbox.command(Tool::Kubectl.path().unwrap());
        Output::of(kubectl.args(["--kubeconfig", &kubeconfig]).args(line.split(' '))).ok().unwrap()
    };
    let source: Value = kubectl("get eventsource/github -o json").parse().unwrap();
    assert!(is_protected(&source) && !is_terminating(&source), "{source}");
    kubectl("create namespace scratch");
    kubectl("delete namespace scratch --timeout=1m");

    demo.signal(Signal::INT).unwrap();
    demo.exit().unwrap();
    wait_until("its folder is gone", || !Path::new(&kubeconfig).exists());
}
