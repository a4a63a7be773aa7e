//! The real operator on a large cluster.

use std::time::Instant;

use anyhow::{Context, Result};
use testbed::{
    Process,
    objects::{IN_USE, SECRET},
    proxy::{On, Proxy},
};

use crate::{
    Args,
    fixtures::{Layout, Pair, workloads_policy},
    probe::{Ending, Probe, relist},
    report::{
        Figure::{Bytes, Time},
        Table,
    },
    stage::{BACKGROUND, Stage, USER},
};

/// As in a cluster at Kubernetes' limit of 150,000 Pods, with 1,000 namespaces.
pub const PODS_PER_NAMESPACE: usize = 150;

pub fn run(args: &Args, pods: usize) -> Result<()> {
    let (layout, samples) = (Layout::of(pods, pods / PODS_PER_NAMESPACE), args.samples(20));
    let stage = Stage::start(&args.refguard)?;
    stage.load(layout)?;
    let pair = |number| Pair::mounted(&Layout::namespace(number % layout.namespaces), pods + number);
    let pairs: Vec<_> = (0..samples).map(pair).collect();
    stage.create_all(pairs.iter().map(|pair| pair.target.clone()))?;
    stage.api.apply(&workloads_policy())?;
    stage.settle()?;

    let (probe, _noise) = (Probe::new(&stage, SECRET, IN_USE)?, stage.noise(BACKGROUND));
    let keys = layout.secret_keys();
    let proxy = Proxy::start(&stage, USER)?;
    let (started, operator) = (Instant::now(), stage.operator_at(proxy.kubeconfig())?);
    let columns = ["step", "time", "own CPU time so far", "peak memory so far"];
    let mut table = Table::new(format!("The workloads preset on {layout}"), &columns);
    let mut step = |name: &str, time, operator: &Process| {
        stage.settle()?;
        table.row(&[&name, &time, &Time(operator.cpu()?), &Bytes(operator.peak_rss()?)]);
        // The proxy's record is read while a relist is timed, so it is kept short.
        proxy.forget_requests();
        anyhow::Ok(())
    };
    let start = probe.all_protected(started, keys).with_context(|| operator.log_tail())?;
    step("first start, until every Secret is protected", Time(start), &operator)?;
    step("protect", probe.protects(&pairs)?.median(), &operator)?;
    step("release", probe.releases(&pairs, Ending::Gone)?.median(), &operator)?;
    let window = relist(&proxy, &operator, On::any().verb("watch"))?;
    step("relist of every kind, until all are synced", Time(window.end - window.start), &operator)?;

    drop(operator);
    let (started, operator) = (Instant::now(), stage.operator_at(proxy.kubeconfig())?);
    operator.ready()?;
    step("restart, until ready (a new process)", Time(started.elapsed()), &operator)?;
    table.print(&format!(
        "Each Pod mounts {} Secrets. Protect and release are medians of {samples}. The operator is behind a \
         proxy, which forces the relist with 410 Gone. The API server peaked at {}.",
        layout.mounts,
        Bytes(stage.api_server(Process::peak_rss)?),
    ));
    Ok(())
}
