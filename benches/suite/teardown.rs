//! How much longer a namespace takes to go when its Secrets are protected.

use std::time::Instant;

use anyhow::Result;
use serde_json::json;
use testbed::objects::{IN_USE, NAMESPACE, SECRET, merged};

use crate::{
    Args,
    fixtures::{Layout, workloads_policy},
    probe::Probe,
    report::{
        Figure::{Bytes, Time},
        Table,
    },
    stage::{BACKGROUND, Stage},
};

pub fn run(args: &Args, pods: usize) -> Result<()> {
    eprintln!("running teardown");
    let (layout, name) = (Layout::of(pods, 1), Layout::namespace(0));
    let stage = Stage::start(&args.refguard)?;
    stage.api.apply(&workloads_policy())?;
    let _noise = stage.noise(BACKGROUND);

    let columns = ["", "start-up", "Secrets gone", "namespace gone", "peak memory"];
    let mut table = Table::new(format!("Deleting a namespace of {pods} Pods"), &columns);
    for (label, guarded) in [("without refguard", false), ("under the workloads preset", true)] {
        // A new one each time: the last may still have this name queued, and would begin early.
        let _controller = stage.controllers(&["namespace-controller"])?;
        stage.api.namespace(&name)?;
        // There is no kubelet to end a grace period.
        let prompt = |pod| merged(pod, json!({"spec": {"terminationGracePeriodSeconds": 0}}));
        stage.create_all(layout.secrets().chain(layout.pods().map(prompt)))?;
        stage.settle()?;
        let (secrets, namespaces) =
            (Probe::new(&stage, SECRET, IN_USE)?, Probe::new(&stage, NAMESPACE, IN_USE)?);
        let keys = layout.secret_keys();
        let (started, operator) = (Instant::now(), guarded.then(|| stage.operator()).transpose()?);
        let start = guarded.then(|| secrets.all_protected(started, keys.clone())).transpose()?;
        stage.settle()?;

        let (deleted, namespace) = (Instant::now(), NAMESPACE.named(&name));
        stage.api.delete(&namespace)?;
        let (emptied, gone) = (secrets.all_gone(deleted, keys)?, namespaces.all_gone(deleted, [namespace])?);
        let memory = operator.map(|operator| operator.peak_rss()).transpose()?;
        let [start, memory] = [start.map(Time), memory.map(Bytes)].map(|it| it.map(|it| it.to_string()));
        table.row(&[
            &label,
            &start.unwrap_or_default(),
            &Time(emptied),
            &Time(gone),
            &memory.unwrap_or_default(),
        ]);
    }
    table.print(&format!(
        "With {} Secrets. The namespace controller waits 5 s before it begins, and some seconds more \
         whenever a pass leaves anything behind.",
        layout.secret_count()
    ));
    Ok(())
}
