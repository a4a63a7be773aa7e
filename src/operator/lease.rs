//! Leader election, by compare-and-swap on a Lease.
//!
//! No safety rule depends on it, since every release is confirmed and every write has a
//! precondition. It keeps replicas from doing the same work twice, and from fighting over status.

use std::time::{Duration, Instant};

use http::Method;
use k8s_openapi::{
    api::coordination::v1::Lease,
    apimachinery::pkg::apis::meta::v1::{MicroTime, ObjectMeta},
    jiff::Timestamp,
};
use tokio::{
    sync::oneshot,
    task::JoinHandle,
    time::{sleep, timeout},
};

use super::{Context, Message};
use crate::{
    api::{Kind, Resource},
    cluster::{Call, Error, url},
};

const NAME: &str = "refguard";
const LEASE_SECONDS: u8 = 15;
/// A leader stops this long after it last asked to renew, well before another may take over.
const TRUSTED_FOR: Duration = Duration::from_secs(10);
const RENEW_EVERY: Duration = Duration::from_secs(2);
const LOOK_EVERY: Duration = Duration::from_secs(1);
const ATTEMPT_DEADLINE: Duration = Duration::from_secs(5);

pub(super) struct Candidate {
    stop: oneshot::Sender<()>,
    task: JoinHandle<()>,
}

impl Candidate {
    pub fn start(context: &Context, namespace: &str, identity: String) -> Self {
        let (stop, stopped) = oneshot::channel();
        let mut campaign =
            Campaign { context: context.clone(), namespace: namespace.to_owned(), identity, seen: None };
        let task = tokio::spawn(async move {
            tokio::select! {
                () = campaign.run() => {}
                _ = stopped => {}
            }
            if let Ok(Err(error)) = timeout(ATTEMPT_DEADLINE, campaign.hand_over()).await {
                tracing::warn!(%error, "the Lease is left to expire");
            }
        });
        Self { stop, task }
    }

    /// Frees the Lease, so that a standby need not wait for it to expire.
    pub async fn resign(self) {
        drop(self.stop);
        self.task.await.ok();
    }
}

struct Campaign {
    context: Context,
    namespace: String,
    identity: String,
    /// The Lease as last read, and since when it has been so. Clocks of other machines are never compared.
    seen: Option<(Lease, Instant)>,
}

impl Campaign {
    async fn run(&mut self) {
        let mut was_failing = false;
        loop {
            let began = Instant::now();
            let outcome = timeout(ATTEMPT_DEADLINE, self.attempt())
                .await
                .unwrap_or(Err(Error::Timeout(ATTEMPT_DEADLINE)));
            match &outcome {
                Ok(holds) => {
                    drop(self.context.outbox.send(Message::Lease(holds.then(|| began + TRUSTED_FOR))).await);
                }
                Err(error) if was_failing || error.code() == Some(409) => {}
                Err(error) => tracing::warn!(%error, namespace = self.namespace, "cannot use the Lease"),
            }
            was_failing = outcome.is_err();
            sleep(if outcome == Ok(true) { RENEW_EVERY.saturating_sub(began.elapsed()) } else { LOOK_EVERY })
                .await;
        }
    }

    /// Whether this replica holds the Lease afterwards.
    async fn attempt(&mut self) -> Result<bool, Error> {
        let Some(mut lease) = self.read().await? else {
            let metadata = ObjectMeta { name: Some(NAME.to_owned()), ..ObjectMeta::default() };
            return self
                .write(Method::POST, "", self.claimed(Lease { metadata, spec: None }))
                .await
                .map(|()| true);
        };
        let unchanged_since =
            self.seen.take().filter(|(seen, _)| *seen == lease).map_or_else(Instant::now, |(_, at)| at);
        self.seen = Some((lease.clone(), unchanged_since));
        let spec = lease.spec.get_or_insert_default();
        let duration = spec.lease_duration_seconds.and_then(|seconds| seconds.try_into().ok());
        let is_expired =
            unchanged_since.elapsed() > Duration::from_secs(duration.unwrap_or(LEASE_SECONDS.into()));
        let holder = spec.holder_identity.as_deref().unwrap_or_default();
        if !holder.is_empty() && holder != self.identity && !is_expired {
            return Ok(false);
        }
        self.write(Method::PUT, NAME, self.claimed(lease)).await.map(|()| true)
    }

    fn claimed(&self, mut lease: Lease) -> Lease {
        let (spec, now) = (lease.spec.get_or_insert_default(), MicroTime(Timestamp::now()));
        if spec.holder_identity.replace(self.identity.clone()).as_ref() != Some(&self.identity) {
            spec.acquire_time = Some(now.clone());
            spec.lease_transitions = Some(spec.lease_transitions.map_or(0, |count| count.saturating_add(1)));
        }
        (spec.renew_time, spec.lease_duration_seconds) = (Some(now), Some(LEASE_SECONDS.into()));
        lease
    }

    async fn hand_over(&self) -> Result<(), Error> {
        while let Some(mut lease) = self.read().await?
            && lease.spec.as_mut().and_then(|spec| spec.holder_identity.take()).as_ref()
                == Some(&self.identity)
        {
            match self.write(Method::PUT, NAME, lease).await {
                // The renewal that was cancelled may have landed meanwhile.
                Err(error) if error.is_overtaken() => {}
                outcome => return outcome,
            }
        }
        Ok(())
    }

    async fn read(&self) -> Result<Option<Lease>, Error> {
        match self.context.cluster.call(Call::get(self.url(NAME))).await {
            Err(error) if error.code() == Some(404) => Ok(None),
            outcome => outcome,
        }
    }

    async fn write(&self, method: Method, name: &str, lease: Lease) -> Result<(), Error> {
        self.context.cluster.call(Call::with_body(method, self.url(name), &lease)).await.map(|_: Lease| ())
    }

    fn url(&self, name: &str) -> String {
        url(
            Resource::new(Kind::new("coordination.k8s.io", "Lease"), "v1", "leases", true),
            &self.namespace,
            name,
        )
    }
}
