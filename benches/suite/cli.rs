//! The time and memory of each command, on a large cluster.

use std::{
    fs::{self, File},
    path::Path,
    thread,
    time::{Duration, Instant},
};

use anyhow::{Result, ensure};
use testbed::{
    binaries::Tool,
    objects::{IN_USE, SECRET},
};

use crate::{
    Args,
    fixtures::{Layout, WORKLOADS, mount, pod, pod_name, secret_name, workloads_policy},
    probe::Probe,
    report::{
        Figure::{self, Bytes, Ratio, Time},
        MIB, Samples, Table,
    },
    stage::Stage,
};

struct Cost {
    time: Figure,
    memory: Figure,
}

struct Bench<'a> {
    stage: &'a Stage,
    table: Table,
}

pub fn run(args: &Args, pods: usize) -> Result<()> {
    let (layout, runs) = (Layout::of(pods, (pods / 20).min(100)), args.samples(3));
    let stage = Stage::start(&args.refguard)?;
    stage.load(layout)?;
    let (namespace, missing) = (Layout::namespace(0), secret_name(pods));
    stage.api.create(&pod(&namespace, pods, [mount(pods)]))?;
    stage.api.apply(&workloads_policy())?;
    fs::write(stage.sandbox().path("workloads.yaml"), WORKLOADS)?;

    let probe = Probe::new(&stage, SECRET, IN_USE)?;
    let (started, operator) = (Instant::now(), stage.operator()?);
    probe.all_protected(started, layout.secret_keys())?;
    let (held, released, holder) = (secret_name(0), secret_name(1), pod_name(0));
    stage.api.delete(&SECRET.at(&namespace, &held))?;
    stage.settle()?;

    let table = Table::new(format!("Commands, on {layout}"), &["command", "time", "peak memory", "target"]);
    let mut bench = Bench { stage: &stage, table };
    let kubectl = bench.cost(&Tool::Kubectl.path()?, "get pods -A -o json", &holder, 1)?;
    bench.table.row(&[&"`kubectl get pods -A -o json`", &kubectl.time, &kubectl.memory, &""]);

    let last = Layout::namespace(layout.namespaces - 1);
    bench.judged("list -A", &last, runs, |cost| {
        let share = cost.time.over(kubectl.time);
        let (time, memory) = (share.at_most(Ratio(0.5)), cost.memory.at_most(Bytes(100 * MIB)));
        format!("{share} kubectl's time, {time}; {memory}")
    })?;
    bench.judged(&format!("why secret/{held} -n {namespace}"), &holder, runs, |cost| {
        cost.time.at_most(Time(Duration::from_millis(500)))
    })?;
    for (command, expected, runs) in [
        (format!("list -n {namespace}"), &*held, runs),
        ("list -A --held".into(), &held, 1),
        ("list -A --dangling".into(), &missing, 1),
        (format!("graph -n {namespace}"), &held, runs),
        ("check -f workloads.yaml".into(), "workloads", 1),
        ("check --offline -f workloads.yaml".into(), "workloads", runs),
        ("rbac -f workloads.yaml".into(), "ClusterRole", runs),
        ("manifests crd".into(), "CustomResourceDefinition", runs),
        ("drain --dry-run".into(), &held, 1),
        (format!("undelete secret/{held} -n {namespace} --yes"), &held, 1),
        (format!("release secret/{released} -n {namespace} --yes"), &released, 1),
    ] {
        bench.judged(&command, expected, runs, |_| String::new())?;
    }
    drop(operator);
    bench.judged("release --all --yes", "", 1, |_| String::new())?;
    let marked = stage.api.list(SECRET, "")?.into_iter().filter(testbed::objects::is_protected).count();
    ensure!(marked == 0, "`release --all` left {marked} Secrets protected");

    bench.table.print(&format!(
        "Under the workloads preset, with output to a file. Quick commands that change nothing are medians of \
         {runs}. Memory is read every millisecond, so it is too low for a command that lasts only a few."
    ));
    Ok(())
}

impl Bench<'_> {
    fn judged(
        &mut self,
        words: &str,
        expected: &str,
        runs: usize,
        judge: impl Fn(&Cost) -> String,
    ) -> Result<()> {
        let cost = self.cost(&self.stage.refguard, words, expected, runs)?;
        self.table.row(&[&format!("`refguard {words}`"), &cost.time, &cost.memory, &judge(&cost)]);
        Ok(())
    }

    /// The output must contain `expected`, so that a quick failure is not taken for a quick answer.
    fn cost(&self, program: &Path, words: &str, expected: &str, runs: usize) -> Result<Cost> {
        eprintln!("running {words}");
        let sandbox = self.stage.sandbox();
        let (log, mut times, mut memory) = (sandbox.path("output"), Vec::new(), 0);
        for _ in 0..runs {
            let (mut command, file) = (sandbox.command(program), File::create(&log)?);
            command
                .args(words.split(' '))
                .current_dir(sandbox.path(""))
                .stdout(file.try_clone()?)
                .stderr(file);
            let (start, mut child) = (Instant::now(), command.spawn()?);
            // The peak that `wait4` reports would include this process's own, from before the `exec`.
            let status = loop {
                memory = testbed::peak_rss(child.id()).unwrap_or_default().max(memory);
                match child.try_wait()? {
                    Some(status) => break status,
                    None => thread::sleep(Duration::from_millis(1)),
                }
            };
            times.push(start.elapsed());
            let output = fs::read_to_string(&log)?;
            // `drain` refuses, because a Secret is held.
            let answered =
                status.code() == Some(words.starts_with("drain").into()) && output.contains(expected);
            ensure!(answered, "`{words}` ended with {status}, and should name {expected:?}:\n{output:.2000}");
        }
        Ok(Cost { time: Samples::new(times)?.median(), memory: Bytes(memory) })
    }
}
