//! refguard beside kube-controller-manager's claim protection, on the same work.

mod chart;
mod floor;
mod work;

use std::fs;

use anyhow::{Context, Result};

use self::{
    floor::Floor,
    work::{Contender, Outcome, Work},
};
use crate::{
    Args,
    report::{
        Figure::{self, Bytes, Ratio, Time},
        Table,
    },
    stage::{BACKGROUND, IN_FLIGHT},
};

/// From this many Pods on, the targets are higher and the slowest runs are left out.
pub const LARGE: usize = 20_000;

struct Measure {
    name: &'static str,
    read: fn(&Outcome) -> Option<Figure>,
    /// How many times better than the peer refguard should be: below [`LARGE`], and from there on.
    goals: [f64; 2],
    floor: Option<fn(&Floor) -> Figure>,
}

const MEASURES: [Measure; 6] = [
    Measure { name: "release", read: |it| Some(it.release), goals: [10.0, 50.0], floor: None },
    Measure { name: "release, busy cluster", read: |it| Some(it.busy?.0), goals: [2.0, 2.0], floor: None },
    Measure { name: "peak memory", read: |it| Some(Bytes(it.memory)), goals: [5.0, 20.0], floor: None },
    Measure { name: "own CPU time", read: |it| Some(Time(it.cpu)), goals: [4.0, 4.0], floor: None },
    Measure {
        name: "bulk release",
        read: |it| Some(Time(it.bulk)),
        goals: [1.2, 2.0],
        floor: Some(|it| Time(it.bulk)),
    },
    Measure {
        name: "start-up",
        read: |it| Some(Time(it.start)),
        goals: [1.0, 1.0],
        floor: Some(|it| Time(it.start)),
    },
];

const COLUMNS: [&str; 9] = [
    "measure",
    "refguard",
    "peer",
    "peer / refguard",
    "target",
    "floor",
    "refguard / floor",
    "target",
    "peer at its default limit",
];

pub fn run(args: &Args, sizes: &[usize]) -> Result<()> {
    let mut groups = Vec::new();
    for &pods in sizes {
        groups.push((format!("{pods} Pods"), compare(args, pods)?));
        if let Some(path) = &args.chart {
            fs::write(path, chart::draw(&groups)?).with_context(|| format!("writing {}", path.display()))?;
        }
    }
    Ok(())
}

fn compare(args: &Args, pods: usize) -> Result<Vec<chart::Bar>> {
    let (is_large, samples) = (pods >= LARGE, args.samples(20));
    let work = Work::load(&args.refguard, pods, args.bulk(), samples, !is_large)?;
    let (ours, peer, floor) =
        (work.run(Contender::Refguard)?, work.run(Contender::Peer)?, floor::run(&work)?);
    let limited =
        (!is_large && !args.skip_limited_peer).then(|| work.run(Contender::LimitedPeer)).transpose()?;

    let title = format!("Beside Kubernetes' claim protection, at {pods} Pods");
    let (mut table, mut bars) = (Table::new(title, &COLUMNS), Vec::new());
    let cell = |figure: Option<Figure>| figure.map_or_default(|it| it.to_string());
    for Measure { name, read, goals, floor: read_floor } in MEASURES {
        let Some((ours, theirs)) = read(&ours).zip(read(&peer)) else { continue };
        let (ratio, goal) = (theirs.over(ours), Ratio(goals[usize::from(is_large)]));
        let floor = read_floor.map(|read| read(&floor));
        let excess = floor.map(|floor| ours.over(floor));
        table.row(&[
            &name,
            &ours,
            &theirs,
            &ratio,
            &ratio.at_least(goal),
            &cell(floor),
            &cell(excess),
            &excess.map_or_default(|it| it.at_most(Ratio(1.3))),
            &cell(limited.as_ref().and_then(read)),
        ]);
        bars.push(chart::Bar { name, ratio, goal });
    }
    let busy = ours.busy.zip(peer.busy).map(|((_, ours), (_, theirs))| {
        format!("- Busy cluster: {ours:.0} unrelated writes a second for refguard, and {theirs:.0} for the peer.\n")
    });
    table.print(&format!(
        "- Pods of {} bytes in one namespace, {} claims in use, and {BACKGROUND} unrelated writes a second.\n\
         - The peer may make 5000 requests a second. Each run starts from the same etcd data, on a new API server.\n\
         - Release: from sending the Pod's DELETE until a watch reports its held claim gone; median of {samples}.\n\
         {}\
         - Bulk release: {} Pods deleted, {IN_FLIGHT} at a time, until all their held claims are gone.\n\
         - Start-up: from starting the process until every claim has its finalizer.\n\
         - Floor: the same lists, deletes and patches, from a client that decides and confirms nothing.",
        work.pod_size()?,
        work.pairs.len(),
        busy.unwrap_or_default(),
        work.bulk().len(),
    ));
    Ok(bars)
}
