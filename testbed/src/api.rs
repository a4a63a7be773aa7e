//! A blocking JSON client for any kind. It never retries and has no rate limit.

use std::{
    sync::mpsc,
    time::{Duration, Instant},
};

use anyhow::{Context, Result, ensure};
use futures::{AsyncBufReadExt, StreamExt};
use http::Request;
use serde_json::{Value, json};
use tokio::{task::JoinHandle, time::timeout};

use crate::{
    Key, Kind, RUNTIME, eventually,
    objects::{NAMESPACE, SERVICE_ACCOUNT, condition, free_form, items},
};

const DEADLINE: Duration = Duration::from_mins(2);

/// The API server's answer to a request that it did not carry out.
#[derive(Debug, thiserror::Error)]
#[error("{code}: {message}")]
pub struct Refusal {
    pub code: u16,
    pub message: String,
}

impl Refusal {
    /// The HTTP status behind an error from [`Api`], if the server answered at all.
    pub fn code(error: &anyhow::Error) -> Option<u16> {
        error.downcast_ref::<Self>().map(|refusal| refusal.code)
    }
}

#[derive(Clone)]
pub struct Api {
    /// For async callers, on [`RUNTIME`].
    pub client: kube::Client,
}

impl Api {
    /// Any request. A PATCH is a merge patch, unless its path names a `fieldManager`: then it applies.
    pub fn request(&self, method: &str, path: &str, body: Option<&Value>) -> Result<Value> {
        RUNTIME.block_on(self.send(method, path, body))
    }

    /// [`Self::request`] for async callers. A reply that is not JSON comes back as a string.
    pub async fn send(&self, method: &str, path: &str, body: Option<&Value>) -> Result<Value> {
        let content_type = match method {
            "PATCH" if path.contains("fieldManager=") => "application/apply-patch+yaml",
            "PATCH" => "application/merge-patch+json",
            _ => "application/json",
        };
        let body = body.map(serde_json::to_vec).transpose()?.unwrap_or_default();
        let request = Request::builder().method(method).uri(path).header("content-type", content_type);
        let exchange = async {
            let response = self.client.send(request.body(body.into())?).await?;
            let status = response.status();
            let bytes = response.into_body().collect_bytes().await?;
            let reply: Value =
                serde_json::from_slice(&bytes).unwrap_or_else(|_| String::from_utf8_lossy(&bytes).into());
            let message = || reply["message"].as_str().map_or_else(|| reply.to_string(), str::to_owned);
            ensure!(status.is_success(), Refusal { code: status.as_u16(), message: message() });
            Ok(reply)
        };
        let outcome = timeout(DEADLINE, exchange).await.unwrap_or_else(|late| Err(late.into()));
        outcome.with_context(|| format!("{method} {path}"))
    }

    /// Creates or updates by server-side apply, which unlike a POST is not delayed on a new CRD.
    pub fn apply(&self, object: &Value) -> Result<Value> {
        let path = format!("{}?fieldManager=testbed&force=true", Key::of(object).path());
        self.request("PATCH", &path, Some(object))
    }

    pub fn create(&self, object: &Value) -> Result<Value> {
        self.request("POST", &Key::of(object).collection(), Some(object))
    }

    pub fn get(&self, key: &Key) -> Result<Option<Value>> {
        match self.request("GET", &key.path(), None) {
            Err(error) if Refusal::code(&error) == Some(404) => Ok(None),
            found => found.map(Some),
        }
    }

    /// The objects in a namespace, or in all if it is empty.
    pub fn list(&self, kind: Kind, namespace: &str) -> Result<Vec<Value>> {
        Ok(self.snapshot(kind, namespace)?.0)
    }

    /// [`Self::list`], and the resourceVersion to watch from.
    pub fn snapshot(&self, kind: Kind, namespace: &str) -> Result<(Vec<Value>, String)> {
        let list = self.request("GET", &kind.path(namespace), None)?;
        let objects = items(&list["items"]).iter().map(|item| kind.with(item.clone())).collect();
        Ok((
            objects,
            list["metadata"]["resourceVersion"].as_str().context("a list without a version")?.into(),
        ))
    }

    /// A JSON merge patch.
    pub fn patch(&self, key: &Key, patch: &Value) -> Result<Value> {
        self.request("PATCH", &key.path(), Some(patch))
    }

    /// Deletes with no grace period, since no kubelet would ever finish one.
    pub fn delete(&self, key: &Key) -> Result<Value> {
        self.delete_with(key, &json!({"gracePeriodSeconds": 0}))
    }

    pub fn delete_with(&self, key: &Key, options: &Value) -> Result<Value> {
        self.request("DELETE", &key.path(), Some(options))
    }

    /// Creates a namespace, and the ServiceAccount without which it admits no Pod.
    pub fn namespace(&self, name: &str) -> Result<()> {
        self.apply(&NAMESPACE.named(name).bare())?;
        self.apply(&SERVICE_ACCOUNT.at(name, "default").bare()).map(drop)
    }

    /// Installs a namespaced custom kind with a free-form spec.
    pub fn define(&self, kind: Kind) -> Result<()> {
        self.apply(&kind.crd("Namespaced", &free_form()))?;
        self.established(&kind.crd_key())
    }

    /// Waits until a CRD's objects can be written, and a client that asks discovery finds them.
    pub fn established(&self, crd: &Key) -> Result<()> {
        eventually(&format!("{crd} is served"), || {
            let crd = self.get(crd)?.context("it does not exist")?;
            ensure!(condition(&crd, "Established")["status"] == "True", "{}", crd["status"]);
            let spec = &crd["spec"];
            let served = items(&spec["versions"]).iter().find(|version| version["served"] == true);
            let names =
                [&spec["group"], &served.context("no version is served")?["name"], &spec["names"]["plural"]];
            let [group, version, plural] = names.map(|name| name.as_str().unwrap_or_default());
            let discovery = self.request("GET", &format!("/apis/{group}/{version}"), None)?;
            ensure!(
                items(&discovery["resources"]).iter().any(|it| it["name"] == plural),
                "discovery lacks it"
            );
            // The first list of a new kind can hang until the server's own timeout, which is a minute.
            self.request("GET", &format!("/apis/{group}/{version}/{plural}?limit=1&timeout=5s"), None)
                .map(drop)
        })
    }

    /// Every change from now on, in a namespace or in all if it is empty.
    pub fn watch(&self, kind: Kind, namespace: &str) -> Result<Watch> {
        // A list that matches nothing gives the current version cheaply.
        let path = format!("{}?fieldSelector=metadata.name%3D-", kind.path(namespace));
        let list = self.request("GET", &path, None)?;
        self.watch_from(kind, namespace, list["metadata"]["resourceVersion"].as_str().unwrap_or_default())
    }

    /// Every change after a resourceVersion, until the server ends the watch.
    pub fn watch_from(&self, kind: Kind, namespace: &str, version: &str) -> Result<Watch> {
        let path =
            format!("{}?watch=true&timeoutSeconds=86400&resourceVersion={version}", kind.path(namespace));
        let client = self.client.clone();
        let stream = RUNTIME.block_on(client.request_stream(Request::get(path).body(Vec::new())?))?;
        let (sender, events) = mpsc::channel();
        let task = RUNTIME.spawn(async move {
            let mut lines = std::pin::pin!(stream.lines());
            while let Some(Ok(line)) = lines.next().await {
                sender.send((Instant::now(), line)).ok();
            }
        });
        Ok(Watch { events, task })
    }
}

/// One change, as a watch reported it.
#[derive(Clone, Debug)]
pub struct Event {
    /// When it arrived, however much later it is read.
    pub at: Instant,
    /// `ADDED`, `MODIFIED`, `DELETED` or `ERROR`.
    pub change: String,
    pub object: Value,
}

/// An open watch, which buffers events until they are read.
pub struct Watch {
    events: mpsc::Receiver<(Instant, String)>,
    task: JoinHandle<()>,
}

impl Watch {
    /// The next event; `None` if there is none within `limit`, and an error once the watch has ended.
    pub fn next(&self, limit: Duration) -> Result<Option<Event>> {
        let (at, line) = match self.events.recv_timeout(limit) {
            Err(mpsc::RecvTimeoutError::Timeout) => return Ok(None),
            received => received.context("the watch ended")?,
        };
        let mut event: Value = serde_json::from_str(&line)?;
        let change = event["type"].as_str().context("an event without a type")?.to_owned();
        Ok(Some(Event { at, change, object: event["object"].take() }))
    }

    /// Reads up to and including the first event that is `wanted`.
    pub fn until(&self, mut wanted: impl FnMut(&Event) -> bool) -> Result<Event> {
        let deadline = Instant::now() + DEADLINE;
        loop {
            let event = self.next(deadline.saturating_duration_since(Instant::now()))?;
            let event = event.context("the awaited event did not come")?;
            if wanted(&event) {
                return Ok(event);
            }
        }
    }
}

impl Drop for Watch {
    fn drop(&mut self) {
        self.task.abort();
    }
}
