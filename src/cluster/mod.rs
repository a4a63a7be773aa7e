//! Everything that talks to the API server.
//!
//! Each call has a deadline. Only a throttled read is tried again: callers know what else is worth repeating.
//! No error carries an object's content.

mod call;
mod check;
mod credentials;
mod decode;
mod discovery;
mod error;
mod follow;
mod list;
mod watch;
mod write;

use std::{path::PathBuf, sync::Arc, time::Duration};

use bytes::Bytes;
pub use call::{Call, url};
pub use decode::{Decode, Whole};
pub use error::{ConnectError, Error};
use http::{Response, StatusCode, header, response::Parts};
use http_body_util::BodyExt;
use kube::{Client, client::Body};
pub use list::{Freshness, Page};
use serde::de::DeserializeOwned;
use serde_json::Value;
pub use write::Precondition;

const READ_DEADLINE: Duration = Duration::from_secs(10);
/// A write may wait 30 s for an admission webhook that is down, and then succeed.
const WRITE_DEADLINE: Duration = Duration::from_secs(35);
/// How long a read waits in all for an API server that asks it to come back.
const LONGEST_THROTTLE: Duration = Duration::from_secs(5);

#[derive(Clone)]
pub struct Cluster {
    client: Client,
    pub server: Arc<str>,
    on_error: Arc<dyn Fn(&Error) + Send + Sync>,
}

impl Cluster {
    /// Sends nothing yet.
    pub async fn connect(kubeconfig: Option<PathBuf>, context: Option<String>) -> Result<Self, ConnectError> {
        let mut config = credentials::find(kubeconfig, context).await?;
        config.default_retry = false;
        let agent = concat!("refguard/", env!("CARGO_PKG_VERSION"));
        config.headers.push((header::USER_AGENT, header::HeaderValue::from_static(agent)));
        let server = config.cluster_url.to_string().trim_end_matches('/').into();
        Ok(Self { client: Client::try_from(config).map_err(Box::new)?, server, on_error: Arc::new(|_| ()) })
    }

    /// Has `observer` told of each call that fails.
    #[must_use]
    pub fn observed(self, observer: impl Fn(&Error) + Send + Sync + 'static) -> Self {
        Self { on_error: Arc::new(observer), ..self }
    }

    /// The namespace of the kubeconfig's context, or of the Pod.
    pub fn default_namespace(&self) -> &str {
        self.client.default_namespace()
    }

    pub async fn call<T: DeserializeOwned>(&self, call: Call) -> Result<T, Error> {
        let deadline = if call.is_a_read() { READ_DEADLINE } else { WRITE_DEADLINE };
        serde_json::from_slice(&self.bytes(call, deadline).await?).map_err(|_| Error::Undecodable)
    }

    async fn bytes(&self, call: Call, deadline: Duration) -> Result<Bytes, Error> {
        self.within(deadline, async { Ok(self.open(call).await?.into_body().collect().await?.to_bytes()) })
            .await
    }

    async fn within<T>(
        &self,
        deadline: Duration,
        work: impl Future<Output = Result<T, Error>>,
    ) -> Result<T, Error> {
        let outcome = tokio::time::timeout(deadline, work).await.unwrap_or(Err(Error::Timeout(deadline)));
        outcome.inspect_err(|error| (self.on_error)(error))
    }

    /// An API server asks callers to come back when it is busy, and whenever a kind's cache is still
    /// filling. Only reads do: by then the confirmation behind a write may have expired.
    async fn open(&self, call: Call) -> Result<Response<Body>, Error> {
        let mut throttled = Duration::ZERO;
        loop {
            let response = self.client.send(call.request().map_err(kube::Error::HttpError)?).await?;
            if response.status().is_success() {
                return Ok(response);
            }
            let (head, body) = response.into_parts();
            let status: Value = serde_json::from_slice(&body.collect().await?.to_bytes()).unwrap_or_default();
            let pause = retry_after(&head).filter(|_| call.is_a_read());
            let Some(pause) = pause.filter(|pause| throttled.saturating_add(*pause) <= LONGEST_THROTTLE)
            else {
                let refusal = || Error::refusal(head.status.as_u16(), &status);
                return Err(Error::lost_namespace(&call, &status).unwrap_or_else(refusal));
            };
            throttled += pause;
            tokio::time::sleep(pause).await;
        }
    }
}

fn retry_after(head: &Parts) -> Option<Duration> {
    let seconds: u64 = head.headers.get(header::RETRY_AFTER)?.to_str().ok()?.parse().ok()?;
    (head.status == StatusCode::TOO_MANY_REQUESTS).then(|| Duration::from_secs(seconds.max(1)))
}

/// Doubles from `first` to `longest` with each failure. The jitter keeps retries from arriving together.
pub fn back_off(failures: u32, first: Duration, longest: Duration) -> Duration {
    let full = first.saturating_mul(2_u32.saturating_pow(failures.saturating_sub(1))).min(longest);
    full.mul_f64(0.75 + fastrand::f64() / 4.0)
}
