//! Starts the operator, and stops it on a signal.

use std::{
    fs,
    io::{self, IsTerminal},
    net::SocketAddr,
    sync::Arc,
};

use anyhow::{Context as _, anyhow};
use clap::{Args, ValueEnum};
use tokio::{
    net::TcpListener,
    signal::unix::{SignalKind, signal},
    sync::mpsc,
};
use tracing_subscriber::EnvFilter;

use super::{Context, Operator, events::Events, http, lease::Candidate, metrics::Metrics, term::Term};
use crate::{
    api::{DEFAULT_HOME, ReferencePolicy, Resource},
    cluster::{Cluster, Error},
};

const POD_NAMESPACE_FILE: &str = "/var/run/secrets/kubernetes.io/serviceaccount/namespace";
/// Watches wait when the loop is this far behind.
const INBOX: usize = 256;

/// Run the operator
#[derive(Args)]
#[command(after_help = "Examples:
  refguard run
  refguard run --leader-elect --listen 0.0.0.0:8080 --log-format json

RUST_LOG=refguard=debug also logs each finalizer that is added or removed.")]
pub struct Options {
    /// Where to serve /healthz, /readyz and /metrics
    #[arg(long, value_name = "ADDR", default_value = "127.0.0.1:8080")]
    listen: SocketAddr,
    /// Share the work with other replicas, through a Lease in the operator's own namespace
    #[arg(long)]
    leader_elect: bool,
    /// The namespace in which nothing is protected [default: the Pod's, else refguard-system]
    #[arg(long, value_name = "NS")]
    own_namespace: Option<String>,
    /// How to write logs, which go to standard error
    #[arg(long, value_enum, default_value_t = LogFormat::Text)]
    log_format: LogFormat,
}

#[derive(Clone, Copy, ValueEnum)]
enum LogFormat {
    Text,
    Json,
}

pub async fn run(cluster: Cluster, options: Options) -> anyhow::Result<()> {
    let (mut terminate, mut interrupt) = (signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?);
    let listener = TcpListener::bind(options.listen).await;
    let listener =
        listener.with_context(|| format!("choose another address than {} with --listen", options.listen))?;
    greet(&cluster).await?;
    start_logging(options.log_format);
    // A task that died unnoticed could leave a watch looking synced. A restart costs only time.
    std::panic::set_hook(Box::new(|panic| {
        tracing::error!(%panic, "stopping");
        std::process::abort();
    }));

    let own_namespace = options.own_namespace.or_else(|| fs::read_to_string(POD_NAMESPACE_FILE).ok());
    let own_namespace = own_namespace.as_deref().map_or(DEFAULT_HOME, str::trim);
    let identity =
        format!("{}-{:08x}", std::env::var("HOSTNAME").as_deref().unwrap_or("refguard"), fastrand::u32(..));
    tracing::info!(
        version = env!("CARGO_PKG_VERSION"),
        server = &*cluster.server,
        own_namespace,
        identity,
        "starting"
    );

    let metrics = Arc::new(Metrics::new());
    let cluster = cluster.observed(metrics.error_counter());
    let (outbox, inbox) = mpsc::channel(INBOX);
    let context = Context { events: Events::start(&cluster, &identity), cluster, metrics, outbox };
    tokio::spawn(http::serve(listener, context.clone()));
    let candidate = options.leader_elect.then(|| Candidate::start(&context, own_namespace, identity));
    let term = if options.leader_elect { Term::Vacant } else { Term::Unopposed };

    // All state follows from the cluster's, so stopping at any point loses nothing.
    tokio::select! {
        () = Operator::new(context, own_namespace, term).work(inbox) => {}
        _ = terminate.recv() => {}
        _ = interrupt.recv() => {}
    }
    if let Some(candidate) = candidate {
        candidate.resign().await;
    }
    tracing::info!("stopped");
    Ok(())
}

/// A wrong start is one line that says what to do. Later faults are waited out.
async fn greet(cluster: &Cluster) -> anyhow::Result<()> {
    let Err(error) = cluster.fence(Resource::of::<ReferencePolicy>()).await else { return Ok(()) };
    Err(match error.code() {
        Some(404) => anyhow!(
            "the cluster has no ReferencePolicy CRD; run `refguard manifests crd | kubectl apply -f -`"
        ),
        Some(403) => anyhow!("{error}; grant the ClusterRole in config/default/rbac.yaml"),
        _ if matches!(error, Error::Refused { .. }) => {
            anyhow!("{}: {error}; check the kubeconfig", cluster.server)
        }
        _ => anyhow!("{}: {error}; check that it is up, or choose another with --context", cluster.server),
    })
}

fn start_logging(format: LogFormat) {
    // Failed calls are logged by their callers, with what they were for.
    let filter = EnvFilter::try_from_default_env().unwrap_or_else(|_| EnvFilter::new("info,kube_client=off"));
    let logs = tracing_subscriber::fmt().with_env_filter(filter).with_target(false).with_writer(io::stderr);
    match format {
        LogFormat::Text => logs.with_ansi(io::stderr().is_terminal()).init(),
        LogFormat::Json => logs.json().flatten_event(true).init(),
    }
}
