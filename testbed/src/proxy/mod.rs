//! A loopback proxy in front of the API server that records requests and injects faults.
//!
//! ```no_run
//! # use testbed::{Cluster, Options, proxy::{Fault, On, Proxy}};
//! # let cluster = Cluster::start(Options::default())?;
//! let proxy = Proxy::start(&cluster, "refguard")?;
//! let frozen = proxy.inject(On::watch("pods"), Fault::Freeze);
//! // Whoever uses `proxy.kubeconfig()` hears of no Pod until...
//! drop(frozen);
//! # anyhow::Ok(())
//! ```

mod relay;
mod request;

use std::{
    path::{Path, PathBuf},
    sync::{
        Arc, Mutex, Weak,
        atomic::{AtomicUsize, Ordering::SeqCst},
    },
    time::Duration,
};

use anyhow::{Result, ensure};
pub use request::{On, Request};
use serde_json::json;
use tokio::{net::TcpListener, sync::watch, task::JoinHandle};

use crate::{
    Api, Cluster, RUNTIME,
    cluster::{connect, write_kubeconfig},
    eventually,
};

/// What happens to a matching request. Rules also reach watches that are already open.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Fault {
    /// Answers with this code and forwards nothing. An open watch ends, so that it asks again.
    Status(u16),
    /// Answers 429 with `Retry-After: 1`, and forwards nothing. An open watch goes on.
    Throttle,
    /// Closes the connection and forwards nothing.
    Cut,
    /// Forwards the request, and closes the connection halfway through the response.
    Truncate,
    /// Forwards the request, and delivers the response or each watch event this much later.
    Lag(Duration),
    /// Forwards the request, and delivers no response, event or end of a watch until the rule is lifted.
    Freeze,
    /// Forwards the request only once the rule is lifted. An open watch freezes.
    Hold,
    /// Ends a watch with a 410 event.
    Gone,
    /// Makes a response or a watch event undecodable.
    Corrupt,
    /// Swallows watch events, bookmarks included.
    Lose,
}

impl Fault {
    /// The ways in which a request of any verb can fail.
    pub const FAILURES: [Self; 7] = [
        Self::Status(403),
        Self::Status(404),
        Self::Status(429),
        Self::Status(500),
        Self::Cut,
        Self::Truncate,
        Self::Corrupt,
    ];
}

struct Armed {
    on: On,
    fault: Fault,
    hits: AtomicUsize,
}

struct Shared {
    upstream: Api,
    rules: watch::Sender<Vec<Arc<Armed>>>,
    requests: Mutex<Vec<Request>>,
    /// The task that relays a request owns it until the API server has answered in full.
    open: Mutex<Vec<Weak<Request>>>,
}

impl Shared {
    fn record(&self, request: Request) -> Arc<Request> {
        self.requests.lock().unwrap().push(request.clone());
        let (request, mut open) = (Arc::new(request), self.open.lock().unwrap());
        open.retain(|other| other.strong_count() > 0);
        open.push(Arc::downgrade(&request));
        request
    }

    /// The oldest rule that matches and is `relevant` at this point, with the hit counted.
    fn strike(&self, request: &Request, relevant: impl Fn(Fault) -> bool) -> Option<Arc<Armed>> {
        let rules = self.rules.borrow();
        let mut matching = rules.iter().filter(|rule| relevant(rule.fault) && rule.on.matches(request));
        let has_hits_left = |rule: &&Arc<Armed>| {
            rule.hits.try_update(SeqCst, SeqCst, |hits| (hits < rule.on.times).then_some(hits + 1)).is_ok()
        };
        matching.find(has_hits_left).cloned()
    }

    async fn lifted(&self, rule: &Arc<Armed>) {
        self.rules
            .subscribe()
            .wait_for(|rules| !rules.iter().any(|other| Arc::ptr_eq(other, rule)))
            .await
            .ok();
    }
}

pub struct Proxy {
    shared: Arc<Shared>,
    kubeconfig: PathBuf,
    server: JoinHandle<()>,
}

impl Proxy {
    /// Listens in plain HTTP, and forwards as `user`.
    pub fn start(cluster: &Cluster, user: &str) -> Result<Self> {
        let listener = RUNTIME.block_on(TcpListener::bind("127.0.0.1:0"))?;
        let address = listener.local_addr()?;
        let kubeconfig = cluster.sandbox().path(&format!("kubeconfig-proxy-{}", address.port()));
        write_kubeconfig(&kubeconfig, &json!({"server": format!("http://{address}")}), &json!({}))?;
        let (upstream, rules) = (cluster.api_of(user)?, watch::Sender::default());
        let shared = Arc::new(Shared { upstream, rules, requests: Mutex::default(), open: Mutex::default() });
        Ok(Self { server: RUNTIME.spawn(relay::serve(listener, shared.clone())), shared, kubeconfig })
    }

    pub fn kubeconfig(&self) -> &Path {
        &self.kubeconfig
    }

    /// A client that goes through this proxy.
    pub fn api(&self) -> Result<Api> {
        connect(&self.kubeconfig)
    }

    pub fn inject(&self, on: On, fault: Fault) -> Rule {
        let armed = Arc::new(Armed { on, fault, hits: AtomicUsize::new(0) });
        self.shared.rules.send_modify(|rules| rules.push(armed.clone()));
        Rule { armed, shared: self.shared.clone() }
    }

    /// The matching requests so far, in order of arrival.
    pub fn requests(&self, on: &On) -> Vec<Request> {
        self.shared.requests.lock().unwrap().iter().filter(|request| on.matches(request)).cloned().collect()
    }

    /// How many matching requests the API server has yet to answer, or is still answering, as with a watch.
    pub fn open_requests(&self, on: &On) -> usize {
        self.shared.open.lock().unwrap().iter().filter_map(Weak::upgrade).filter(|it| on.matches(it)).count()
    }

    /// Empties the list of requests, which a long run cannot keep.
    pub fn forget_requests(&self) {
        self.shared.requests.lock().unwrap().clear();
    }
}

impl Drop for Proxy {
    fn drop(&mut self) {
        self.server.abort();
    }
}

/// A fault in force. Dropping it lifts the fault.
#[must_use = "dropping a rule lifts it"]
pub struct Rule {
    armed: Arc<Armed>,
    shared: Arc<Shared>,
}

impl Rule {
    /// How many requests or watch events it has affected.
    pub fn hits(&self) -> usize {
        self.armed.hits.load(SeqCst)
    }

    /// Waits until it has affected this many.
    pub fn struck(&self, times: usize) -> Result<()> {
        eventually(&format!("{:?} has struck {times} times", self.armed.fault), || {
            ensure!(self.hits() >= times, "it has struck {} times", self.hits());
            Ok(())
        })
    }
}

impl Drop for Rule {
    fn drop(&mut self) {
        self.shared.rules.send_modify(|rules| rules.retain(|rule| !Arc::ptr_eq(rule, &self.armed)));
    }
}
