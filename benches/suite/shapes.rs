//! The same few measures under policies and kinds of other shapes.

use std::time::Instant;

use anyhow::{Context, Result, ensure};
use serde_json::{Value, json};
use testbed::{
    Key, Kind,
    objects::{DENY_DELETE, IN_USE, POD, SECRET, merged},
};

use crate::{
    Args,
    fixtures::{APP, HOME, Layout, Pair, mount, pod, policy, secret, secret_name, workloads_policy},
    probe::{Ending, Probe},
    report::{
        Figure::{Bytes, Time},
        Table,
    },
    stage::{BACKGROUND, Stage},
    teardown,
};

const WIDGET: Kind = Kind("bench.example/v1", "Widget");

/// How many namespaces refer into one.
const TENANTS: usize = 20;

struct Shape {
    name: &'static str,
    policy: fn() -> Value,
    /// The referrer of the first number, which names the target of the second.
    referrer: fn(usize, usize) -> Value,
    kind: Kind,
    target: fn(usize) -> Value,
    finalizer: &'static str,
    ending: Ending,
}

const PLAIN: Shape = Shape {
    name: "one path",
    policy: plain_policy,
    referrer: |number, target| pod(HOME, number, [mount(target)]),
    kind: SECRET,
    target: |number| secret(HOME, number),
    finalizer: IN_USE,
    ending: Ending::Gone,
};

const SHAPES: [Shape; 6] = [
    PLAIN,
    Shape { name: "workloads preset", policy: workloads_policy, referrer: workload, ..PLAIN },
    Shape {
        name: "cel-heavy",
        policy: || serde_saphyr::from_str(include_str!("cel-heavy.yaml")).expect("the policy is YAML"),
        ..PLAIN
    },
    Shape {
        name: "custom resources",
        policy: || policy("apps", APP, "spec.widgetRef", WIDGET),
        referrer: app,
        kind: WIDGET,
        target: |number| WIDGET.at(HOME, &format!("widget-{number}")).with(json!({"spec": {"size": 1}})),
        ..PLAIN
    },
    Shape { name: "cross-namespace", policy: crossing_policy, referrer: tenant_pod, ..PLAIN },
    Shape {
        name: "deny",
        policy: || merged(plain_policy(), json!({"spec": {"onDelete": "Deny"}})),
        finalizer: DENY_DELETE,
        ending: Ending::Unmarked,
        ..PLAIN
    },
];

fn plain_policy() -> Value {
    policy("secrets", POD, "spec.volumes[*].secret.secretName", SECRET)
}

fn crossing_policy() -> Value {
    let mut policy = policy("shared", POD, "metadata.annotations.secret", SECRET);
    policy["spec"]["references"][0]["crossNamespace"] = json!("Allow");
    policy
}

fn tenant_pod(number: usize, target: usize) -> Value {
    let annotations = json!({"secret": format!("{HOME}/{}", secret_name(target))});
    merged(
        pod(&Layout::namespace(number % TENANTS), number, []),
        json!({"metadata": {"annotations": annotations}}),
    )
}

/// Four in five are Pods, and the rest are controllers with such a Pod as their template.
fn workload(number: usize, target: usize) -> Value {
    let pod = pod(HOME, number, [mount(target)]);
    let Some(kind) = ["Deployment", "ReplicaSet", "StatefulSet", "DaemonSet"].get(number % 20) else {
        return pod;
    };
    let labels = &pod["metadata"]["labels"];
    let template = json!({"metadata": {"labels": labels}, "spec": pod["spec"]});
    let spec = json!({"selector": {"matchLabels": labels}, "template": template});
    Kind("apps/v1", kind).at(HOME, &format!("workload-{number}")).with(json!({"spec": spec}))
}

/// It carries a Pod's spec, to be about as large.
fn app(number: usize, target: usize) -> Value {
    let widget = json!({"kind": WIDGET.1, "name": format!("widget-{target}")});
    let spec = json!({"widgetRef": widget, "template": pod(HOME, number, [])["spec"]});
    APP.at(HOME, &format!("app-{number}")).with(json!({"spec": spec}))
}

pub fn run(args: &Args, referrers: usize) -> Result<()> {
    let columns = ["shape", "start-up", "protect", "protect, p99", "release", "release, p99", "peak memory"];
    let mut table = Table::new(format!("Other shapes, at {referrers} referrers"), &columns);
    let shapes: Vec<_> = SHAPES.iter().filter(|shape| shape.name.contains(&args.shape)).collect();
    let with_teardown = "teardown".contains(&args.shape);
    ensure!(with_teardown || !shapes.is_empty(), "no shape has {:?} in its name", args.shape);
    let samples = args.samples(30);
    for shape in &shapes {
        shape.measure(args, referrers, samples, &mut table).context(shape.name)?;
    }
    if !shapes.is_empty() {
        table.print(&format!(
            "Each shape has a new control plane, with one target for every four referrers and {BACKGROUND} \
             unrelated writes a second. Start-up lasts until every target is protected. Protect and release are \
             medians of {samples}. Under Deny a release ends when the live target has no finalizer."
        ));
    }
    if with_teardown { teardown::run(args, referrers.div_ceil(2)) } else { Ok(()) }
}

impl Shape {
    fn measure(&self, args: &Args, referrers: usize, samples: usize, table: &mut Table) -> Result<()> {
        eprintln!("running {}", self.name);
        let stage = Stage::start(&args.refguard)?;
        (0..TENANTS).try_for_each(|number| stage.api.namespace(&Layout::namespace(number)))?;
        stage.api.define(APP)?;
        stage.api.define(WIDGET)?;
        let targets = referrers.div_ceil(4);
        let pair = |number| Pair { referrer: (self.referrer)(number, number), target: (self.target)(number) };
        let pairs: Vec<_> = (referrers..referrers + samples).map(pair).collect();
        stage
            .create_all((0..targets).map(self.target).chain(pairs.iter().map(|pair| pair.target.clone())))?;
        stage.create_all((0..referrers).map(|number| (self.referrer)(number, number / 4)))?;
        stage.api.apply(&(self.policy)())?;
        stage.settle()?;

        let (probe, _noise) = (Probe::new(&stage, self.kind, self.finalizer)?, stage.noise(BACKGROUND));
        let keys: Vec<_> = (0..targets).map(|number| Key::of(&(self.target)(number))).collect();
        let (started, operator) = (Instant::now(), stage.operator()?);
        let start = probe.all_protected(started, keys).with_context(|| operator.log_tail())?;
        stage.settle()?;
        let (protects, releases) = (probe.protects(&pairs)?, probe.releases(&pairs, self.ending)?);
        table.row(&[
            &self.name,
            &Time(start),
            &protects.median(),
            &protects.percentile(99),
            &releases.median(),
            &releases.percentile(99),
            &Bytes(operator.peak_rss()?),
        ]);
        Ok(())
    }
}
