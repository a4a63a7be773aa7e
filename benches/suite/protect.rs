//! How soon a new referrer's target is protected, and how many writes each step takes.
//!
//! The referrers that are timed are Apps, which name Secrets. Pods and their claims make the load.

use std::{
    thread,
    time::{Duration, Instant},
};

use anyhow::{Result, ensure};
use serde_json::json;
use testbed::{
    Key, Operator, RUNTIME,
    objects::{IN_USE, SECRET},
    proxy::{On, Proxy},
};

use crate::{
    Args,
    fixtures::{APP, CLAIM, HOME, Pair, claims_policy, pod, policy, secret, secret_name},
    probe::{Ending, Probe, pause, relist},
    report::{
        Figure::{Count, Ratio, Time},
        Samples, Table,
    },
    stage::{BACKGROUND, Stage, USER, set_finalizers},
};

/// Where the Apps and their Secrets are.
const APPS: &str = "apps";

/// How many writes of each sort are counted.
const COUNTED: usize = 20;

struct Bench<'a> {
    stage: &'a Stage,
    secrets: Probe<'a>,
    /// How many pairs have been made.
    made: usize,
}

pub fn run(args: &Args, pods: usize) -> Result<()> {
    let stage = Stage::start(&args.refguard)?;
    eprintln!("loading {pods} Pods");
    let bulk: Vec<_> = (0..args.bulk().min(pods)).map(Pair::claimed).collect();
    stage.create_all(bulk.iter().flat_map(|pair| [pair.target.clone(), pair.referrer.clone()]))?;
    stage.create_all((bulk.len()..pods).map(|number| pod(HOME, number, [])))?;
    stage.api.namespace(APPS)?;
    stage.api.define(APP)?;
    stage.api.apply(&claims_policy())?;
    stage.api.apply(&policy("apps", APP, "spec.secret", SECRET))?;

    let _noise = stage.noise(BACKGROUND);
    let claims = Probe::new(&stage, CLAIM, IN_USE)?;
    let mut bench = Bench { stage: &stage, secrets: Probe::new(&stage, SECRET, IN_USE)?, made: 0 };
    let (started, operator) = (Instant::now(), stage.operator()?);
    claims.all_protected(started, bulk.iter().map(Pair::target_key))?;
    // The first write of a new custom kind is slow in the API server.
    let first = bench.pairs(1)?;
    bench.secrets.protects(&first)?;

    let samples = args.samples(500);
    let (idle, patch) = bench.idle(samples)?;
    claims.hold(&bulk)?;
    let pairs = bench.pairs(samples)?;
    let (_, in_bulk) = bench.during(&pairs, move || claims.bulk_release(&bulk))?;
    let in_bulk = Samples::new(in_bulk.into_iter().map(|(_, took)| took).collect())?;
    stage.settle()?;
    drop(operator);

    let proxy = Proxy::start(&stage, USER)?;
    let operator = stage.operator_at(proxy.kubeconfig())?;
    operator.ready()?;
    let writes = bench.writes(&proxy)?;
    let in_relist = bench.relists(&proxy, &operator, samples.div_ceil(5))?;

    let columns = ["referrer created until target protected", "samples", "median", "p99", "target"];
    let mut table = Table::new(format!("Protecting, at {pods} Pods"), &columns);
    let ratio = idle.percentile(99).over(patch.percentile(99));
    let promptly = |samples: &Samples| samples.percentile(99).at_most(Time(Duration::from_millis(100)));
    for (name, samples, target) in [
        ("one bare PATCH, for comparison", &patch, String::new()),
        ("idle", &idle, format!("{ratio} the PATCH; {}", ratio.at_most(Ratio(3.0)))),
        ("during a bulk release", &in_bulk, promptly(&in_bulk)),
        ("during a relist of Pods", &in_relist, promptly(&in_relist)),
    ] {
        table.row(&[&name, &samples.count(), &samples.median(), &samples.percentile(99), &target]);
    }
    table.print(
        "From the reply to the referrer's POST until a watch reports the finalizer, with a new referrer about \
         every 20 ms. For the relist the operator is behind a proxy, which ends its watch with 410 Gone.",
    );
    writes.print(&format!("Counted by a proxy, over {COUNTED} protects and releases and one restart. Others are policy status and \
         access reviews."));
    Ok(())
}

impl Bench<'_> {
    /// New pairs, of which only the targets exist.
    fn pairs(&mut self, count: usize) -> Result<Vec<Pair>> {
        let pair = |number| Pair {
            referrer: APP
                .at(APPS, &format!("app-{number}"))
                .with(json!({"spec": {"secret": secret_name(number)}})),
            target: secret(APPS, number),
        };
        let pairs: Vec<_> = (self.made..self.made + count).map(pair).collect();
        self.made += count;
        self.stage.create_all(pairs.iter().map(|pair| pair.target.clone()))?;
        self.stage.settle()?;
        Ok(pairs)
    }

    /// Protects, and bare patches of a finalizer at the same pace. They take turns, to share any drift.
    fn idle(&mut self, samples: usize) -> Result<(Samples, Samples)> {
        let (pairs, api) = (self.pairs(samples)?, self.stage.api_of(USER)?);
        let spare = Key::of(&self.pairs(1)?[0].target);
        let (mut protects, mut patches) = (Vec::new(), Vec::new());
        set_finalizers_timed(&api, &spare, 0)?;
        for turn in pairs.chunks(50) {
            protects.extend(self.secrets.timed_protects(turn)?.into_iter().map(|(_, took)| took));
            for _ in turn {
                patches.push(set_finalizers_timed(&api, &spare, patches.len() + 1)?);
                pause(10..30);
            }
        }
        Ok((Samples::new(protects)?, Samples::new(patches)?))
    }

    /// Times protects for as long as `load` runs and the pairs last.
    fn during<T: Send>(
        &self,
        pairs: &[Pair],
        load: impl FnOnce() -> Result<T> + Send,
    ) -> Result<(T, Vec<(Instant, Duration)>)> {
        thread::scope(|scope| {
            let load = scope.spawn(load);
            let timed = self.secrets.timed_protects(pairs.iter().take_while(|_| !load.is_finished()))?;
            Ok((load.join().expect("the load does not panic")?, timed))
        })
    }

    /// Forces relists until this many referrers have been created during one.
    fn relists(&mut self, proxy: &Proxy, operator: &Operator, samples: usize) -> Result<Samples> {
        let mut latencies = Vec::new();
        for _ in 0..10 {
            let pairs = self.pairs(200)?;
            let (window, timed) = self.during(&pairs, || relist(proxy, operator, On::watch("pods")))?;
            latencies.extend(timed.into_iter().filter(|(at, _)| window.contains(at)).map(|(_, took)| took));
            if latencies.len() >= samples {
                break;
            }
        }
        Samples::new(latencies)
    }

    /// The proxy must have seen nothing yet but the restart of an operator on a settled cluster.
    fn writes(&mut self, proxy: &Proxy) -> Result<Table> {
        let pairs = self.pairs(COUNTED)?;
        let mut table = Table::new("Writes", &["for each", "on targets", "target", "Events", "others"]);
        let mut count = |name, steps: usize, goal| {
            // Long enough for a note on a held target, which a prompt release must not get.
            thread::sleep(Duration::from_secs(3));
            let mut writes = proxy.requests(&On::any());
            proxy.forget_requests();
            writes.retain(|request| !["get", "list", "watch"].contains(&request.verb));
            let on =
                |resources: &[&str]| writes.iter().filter(|it| resources.contains(&&*it.resource)).count();
            let (targets, events) = (on(&["secrets", "persistentvolumeclaims"]), on(&["events"]));
            ensure!(targets >= steps * goal, "the proxy saw only {targets} writes for {steps} of: {name}");
            let each = |count: usize| Count(count as f64 / steps as f64);
            let verdict = each(targets).at_most(Count(goal as f64));
            table.row(&[
                &name,
                &each(targets),
                &verdict,
                &each(events),
                &each(writes.len() - targets - events),
            ]);
            Ok(())
        };
        count("restart", 1, 0)?;
        self.secrets.protects(&pairs)?;
        count("protect", COUNTED, 1)?;
        self.secrets.releases(&pairs, Ending::Gone)?;
        count("prompt release", COUNTED, 1)?;
        Ok(table)
    }
}

/// Each `number` gives another finalizer, so that the patch is a real write.
fn set_finalizers_timed(api: &testbed::Api, key: &Key, number: usize) -> Result<Duration> {
    let start = Instant::now();
    RUNTIME.block_on(set_finalizers(api, key, &[&format!("bench.example/bare-{number}")]))?;
    Ok(start.elapsed())
}
