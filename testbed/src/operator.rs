//! `refguard run` as a child process.

use std::{ops::Deref, path::Path, process::Command, thread, time::Duration};

use anyhow::{Result, ensure};
use http_body_util::{BodyExt, Empty};
use hyper::body::Bytes;
use hyper_util::{client::legacy::Client, rt::TokioExecutor};
use tokio::time::timeout;

use crate::{Cluster, Port, Process, RUNTIME};

/// A running operator. Signals, the log, memory and CPU time come from [`Process`].
pub struct Operator {
    process: Process,
    port: Port,
}

impl Operator {
    /// Starts it with these further `args`, without waiting for it to be [`ready`](Self::ready).
    pub fn spawn(cluster: &Cluster, refguard: &Path, kubeconfig: &Path, args: &[&str]) -> Result<Self> {
        Self::spawn_by(cluster, cluster.sandbox().command(refguard), kubeconfig, args)
    }

    /// [`Self::spawn`] through a command of the sandbox that passes its arguments on to refguard.
    pub fn spawn_by(
        cluster: &Cluster,
        mut command: Command,
        kubeconfig: &Path,
        args: &[&str],
    ) -> Result<Self> {
        let port = Port::free()?;
        command.args(["run", "--listen", &port.to_string()]).args(args).env("KUBECONFIG", kubeconfig);
        Ok(Self { process: cluster.sandbox().spawn("refguard", &mut command)?, port })
    }

    /// Waits until its watches are synced.
    pub fn ready(&self) -> Result<()> {
        self.until("is ready", || {
            let (code, body) = self.get("/readyz")?;
            ensure!(code == 200, "/readyz answers {code}: {body}");
            Ok(())
        })
    }

    /// The status code and body of one of its endpoints.
    pub fn get(&self, path: &str) -> Result<(u16, String)> {
        let exchange = async {
            let client = Client::builder(TokioExecutor::new()).build_http::<Empty<Bytes>>();
            let (head, body) = client.get(format!("http://{}{path}", self.port).parse()?).await?.into_parts();
            Ok((head.status.as_u16(), String::from_utf8(body.collect().await?.to_bytes().into())?))
        };
        RUNTIME.block_on(async { timeout(Duration::from_secs(10), exchange).await? })
    }

    /// The sum of the series that match `name` or `name{label="value"}`. Fails if there is none.
    pub fn metric(&self, series: &str) -> Result<f64> {
        fn split(series: &str) -> (&str, &str) {
            series.trim_end_matches('}').split_once('{').unwrap_or((series, ""))
        }
        let (name, labels) = split(series);
        let (_, text) = self.get("/metrics")?;
        let samples = text.lines().filter_map(|line| line.rsplit_once(' '));
        let matching = samples.filter(|(found, _)| split(found).0 == name && split(found).1.contains(labels));
        let values = matching.map(|(_, value)| value.parse()).collect::<Result<Vec<f64>, _>>()?;
        ensure!(!values.is_empty(), "no series {series}");
        Ok(values.iter().sum())
    }
}

impl Deref for Operator {
    type Target = Process;

    fn deref(&self) -> &Process {
        &self.process
    }
}

impl Drop for Operator {
    fn drop(&mut self) {
        if thread::panicking() {
            eprintln!("{}", self.log_tail());
        }
    }
}
