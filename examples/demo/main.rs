//! A walk through refguard on a private control plane. `scripts/demo` builds the operator and runs this.

use std::{env, os::unix::fs::symlink, path::Path};

use anyhow::{Context, Result, ensure};
use clap::Parser;
use console::style;
use serde_json::Value;
use testbed::{
    Cluster, Key, Kind, Operator, Options, Output, RUNTIME,
    binaries::{self, Tool},
    eventually,
    objects::{CRD, POLICY, condition, is_marked_held, is_protected, is_terminating},
};
use tokio::signal::unix::{SignalKind, signal};

const EVENT_SOURCE: Kind = Kind("feeds.knative.dev/v1alpha1", "EventSource");
const EVENT_TYPE: Kind = Kind("feeds.knative.dev/v1alpha1", "EventType");

const SHOW: &str = "kubectl get eventsources,eventtypes,binds -o custom-columns=\
    KIND:.kind,NAME:.metadata.name,FINALIZERS:.metadata.finalizers,DELETED:.metadata.deletionTimestamp";

/// What someone who plays with the cluster would miss.
const CONTROLLERS: [&str; 6] = [
    "clusterrole-aggregation-controller",
    "deployment-controller",
    "garbage-collector-controller",
    "namespace-controller",
    "replicaset-controller",
    "serviceaccount-controller",
];

/// Shows refguard at work on a private control plane. Your own kubeconfig is never read.
#[derive(Parser)]
#[command(name = "scripts/demo", bin_name = "scripts/demo")]
struct Args {
    /// Leave the cluster and the operator up until Ctrl-C, and print the KUBECONFIG
    #[arg(long)]
    keep: bool,
}

fn main() -> Result<()> {
    let args = Args::parse();
    let refguard = binaries::built_refguard()?;
    say("Starting etcd and kube-apiserver on loopback.");
    let demo = Demo::start(&refguard)?;
    let _operator = demo.install(&refguard)?;
    demo.protect()?;
    demo.delete_in_order()?;
    demo.recover_from_a_typo()?;
    if args.keep {
        let mut interrupt = RUNTIME.block_on(async { signal(SignalKind::interrupt()) })?;
        let _controllers = demo.cluster.controllers(&CONTROLLERS)?;
        say(
            "The cluster stays up until Ctrl-C. It has no node, so Pods stay Pending. From another terminal:",
        );
        println!("export KUBECONFIG={}", demo.cluster.kubeconfig().display());
        println!("export PATH={}:$PATH", demo.cluster.sandbox().path("bin").display());
        RUNTIME.block_on(interrupt.recv());
        return Ok(());
    }
    say("Done. `scripts/demo --keep` leaves the cluster up to play with.");
    Ok(())
}

struct Demo {
    cluster: Cluster,
}

impl Demo {
    fn start(refguard: &Path) -> Result<Self> {
        let cluster = Cluster::start(Options::default())?;
        let bin = cluster.sandbox().path("bin");
        std::fs::create_dir(&bin)?;
        symlink(Tool::Kubectl.path()?, bin.join("kubectl"))?;
        symlink(refguard, bin.join("refguard"))?;
        symlink(refguard, bin.join("kubectl-refguard"))?;
        symlink(concat!(env!("CARGO_MANIFEST_DIR"), "/examples"), cluster.sandbox().path("examples"))?;
        Ok(Self { cluster })
    }

    fn install(&self, refguard: &Path) -> Result<Operator> {
        say("Install refguard, and the kinds of Knative's first eventing API.");
        self.run("refguard manifests crd | kubectl apply -f -")?;
        self.run("refguard manifests admission | kubectl apply -f -")?;
        self.run("kubectl apply -f examples/demo/crds.yaml")?;
        for crd in self.cluster.api.list(CRD, "")? {
            self.cluster.api.established(&Key::of(&crd))?;
        }
        prompt("refguard run &");
        let operator = Operator::spawn(&self.cluster, refguard, &self.cluster.kubeconfig(), &[])?;
        operator.ready()?;
        Ok(operator)
    }

    fn protect(&self) -> Result<()> {
        say("A Bind names an EventSource and an EventType, and an EventType names its source. Say so:");
        self.run("cat examples/demo/feeds-policies.yaml")?;
        self.run("kubectl apply -f examples/demo/feeds-policies.yaml")?;
        self.all(POLICY, |policy| condition(policy, "Ready")["status"] == "True")?;
        say("Two Binds share one source and one type. What is referred to gets a finalizer.");
        self.create_feeds()?;
        self.all(POLICY, |policy| policy["status"]["protected"].as_u64() > Some(0))?;
        self.run("kubectl get referencepolicies")?;
        self.run(SHOW)
    }

    fn delete_in_order(&self) -> Result<()> {
        say("Delete the source and the type. Both stay, and go on working, while a Bind needs them.");
        self.run("kubectl delete eventsource/github eventtype/pull-request --wait=false")?;
        self.run("kubectl delete bind/run-tests")?;
        self.all(EVENT_SOURCE, is_marked_held)?;
        self.run(SHOW)?;
        say("With the last Bind the type goes, and then the source.");
        self.run("kubectl delete bind/notify-chat")?;
        eventually("the source is gone", || {
            ensure!(self.cluster.api.list(EVENT_SOURCE, "")?.is_empty(), "it is still there");
            Ok(())
        })?;
        self.run("kubectl get eventsources,eventtypes,binds")?;
        self.run("kubectl events --for eventsource/github")
    }

    fn recover_from_a_typo(&self) -> Result<()> {
        say("Once more, but this time the source is deleted by mistake.");
        self.create_feeds()?;
        self.run("kubectl delete eventsource/github --wait=false")?;
        self.run("refguard why eventsource/github")?;
        say("Kubernetes cannot cancel a deletion, so refguard replaces the object with a live copy.");
        self.run("refguard undelete eventsource/github --yes")?;
        self.all(EVENT_SOURCE, |source| is_protected(source) && !is_terminating(source))?;
        self.run(SHOW)
    }

    fn create_feeds(&self) -> Result<()> {
        self.run("kubectl apply -f examples/demo/feeds.yaml")?;
        self.all(EVENT_SOURCE, is_protected)?;
        self.all(EVENT_TYPE, is_protected)
    }

    /// Shows a shell command, runs it in the cluster's folder, and shows what it printed.
    fn run(&self, line: &str) -> Result<()> {
        prompt(line);
        let (sandbox, path) = (self.cluster.sandbox(), env::var_os("PATH").unwrap_or_default());
        let path = env::join_paths([sandbox.path("bin")].into_iter().chain(env::split_paths(&path)))?;
        let mut shell = sandbox.command("sh");
        shell.args(["-c", &format!("exec 2>&1; {line}")]).env("PATH", path);
        print!("{}", Output::of(shell.current_dir(sandbox.path(""))).ok()?);
        Ok(())
    }

    /// Waits until there are objects of this kind and each passes `test`.
    fn all(&self, kind: Kind, test: impl Fn(&Value) -> bool) -> Result<()> {
        eventually(&format!("each {} is as the demo expects", kind.1), || {
            let objects = self.cluster.api.list(kind, "")?;
            objects.first().context("there is none")?;
            objects.iter().find(|object| !test(object)).map_or(Ok(()), |object| anyhow::bail!("{object}"))
        })
    }
}

fn say(text: &str) {
    println!("\n{}", style(format!("# {text}")).bold().cyan());
}

fn prompt(line: &str) {
    println!("{}", style(format!("$ {line}")).bold());
}
