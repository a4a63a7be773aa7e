//! Everything that talks to the API server.
//!
//! Each call has a deadline and is tried once: callers know what is worth repeating, and when.
//! No error carries an object's content.

mod decode;
mod discovery;
mod error;
mod follow;
mod list;
mod watch;
mod write;

use std::{path::PathBuf, sync::Arc, time::Duration};

use bytes::Bytes;
pub use decode::{Decode, Whole};
pub use error::{ConnectError, Error};
use http::{Method, Response, header};
use http_body_util::BodyExt;
use kube::{
    Client, Config,
    client::Body,
    config::{KubeConfigOptions, Kubeconfig},
};
pub use list::{Freshness, Page};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use serde::de::DeserializeOwned;
use serde_json::Value;
pub use write::Precondition;

use crate::api::Resource;

const CALL_DEADLINE: Duration = Duration::from_secs(10);
const JSON: &str = "application/json";
const METADATA: &str = "application/json;as=PartialObjectMetadata;g=meta.k8s.io;v=v1";
const METADATA_LIST: &str = "application/json;as=PartialObjectMetadataList;g=meta.k8s.io;v=v1";
/// RBAC names may hold any character but `/` and `%`.
const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.');

#[derive(Clone)]
pub struct Cluster {
    client: Client,
    pub server: Arc<str>,
    on_error: Arc<dyn Fn(&Error) + Send + Sync>,
}

/// One request.
pub struct Call {
    method: Method,
    url: String,
    accept: &'static str,
    body: Option<(&'static str, Vec<u8>)>,
}

impl Call {
    pub fn get(url: String) -> Self {
        Self { method: Method::GET, url, accept: JSON, body: None }
    }

    pub fn with_body(method: Method, url: String, body: &impl serde::Serialize) -> Self {
        let content_type = if method == Method::PATCH { "application/merge-patch+json" } else { JSON };
        Self {
            method,
            body: Some((content_type, serde_json::to_vec(body).unwrap_or_default())),
            ..Self::get(url)
        }
    }

    #[must_use]
    pub fn query(mut self, name: &str, value: &str) -> Self {
        let joint = if self.url.contains('?') { '&' } else { '?' };
        self.url = format!("{}{joint}{name}={}", self.url, utf8_percent_encode(value, ESCAPED));
        self
    }

    fn accept(self, accept: &'static str) -> Self {
        Self { accept, ..self }
    }
}

/// The URL of an object, or of a collection if `name` is empty. An empty `namespace` means all, or none.
pub fn url(resource: Resource, namespace: &str, name: &str) -> String {
    let part = |prefix, text: &str| match text {
        "" => String::new(),
        _ => format!("{prefix}/{}", utf8_percent_encode(text, ESCAPED)),
    };
    let namespace = if resource.namespaced { namespace } else { "" };
    format!(
        "/{}{}/{}{}",
        resource.api_path(),
        part("/namespaces", namespace),
        resource.plural,
        part("", name)
    )
}

impl Cluster {
    /// Finds credentials as kubectl does, or else in the Pod that it runs in. Sends nothing yet.
    pub async fn connect(kubeconfig: Option<PathBuf>, context: Option<String>) -> Result<Self, ConnectError> {
        let options = KubeConfigOptions { context, ..KubeConfigOptions::default() };
        let mut config = match kubeconfig {
            Some(path) => Config::from_custom_kubeconfig(Kubeconfig::read_from(path)?, &options).await?,
            None => match Config::from_kubeconfig(&options).await {
                Ok(config) => config,
                Err(error) => Config::incluster().ok().filter(|_| options.context.is_none()).ok_or(error)?,
            },
        };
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
        serde_json::from_slice(&self.bytes(call, CALL_DEADLINE).await?).map_err(|_| Error::Undecodable)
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

    async fn open(&self, call: Call) -> Result<Response<Body>, Error> {
        let request =
            http::Request::builder().method(call.method).uri(call.url).header(header::ACCEPT, call.accept);
        let request = match call.body {
            Some((content_type, body)) => {
                request.header(header::CONTENT_TYPE, content_type).body(body.into())
            }
            None => request.body(Body::empty()),
        };
        let response = self.client.send(request.map_err(kube::Error::HttpError)?).await?;
        if response.status().is_success() {
            return Ok(response);
        }
        let code = response.status().as_u16();
        let body = response.into_body().collect().await?.to_bytes();
        Err(Error::refusal(code, &serde_json::from_slice::<Value>(&body).unwrap_or_default()))
    }
}

/// Doubles from `first` to `longest` with each failure. The jitter keeps retries from arriving together.
pub fn back_off(failures: u32, first: Duration, longest: Duration) -> Duration {
    let full = first.saturating_mul(2_u32.saturating_pow(failures.saturating_sub(1))).min(longest);
    full.mul_f64(0.75 + fastrand::f64() / 4.0)
}
