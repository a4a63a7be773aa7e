//! The changes to one resource after a version, across as many connections as that takes.

use std::{io, ops::RangeInclusive, sync::Arc, time::Duration};

use futures::{
    AsyncBufReadExt, Stream, StreamExt, TryStreamExt,
    stream::{self, BoxStream},
};
use http_body_util::BodyExt;
use serde::Deserialize;
use serde_json::{Value, value::RawValue};
use tokio::time::{Instant, sleep, timeout_at};

use super::{
    Cluster, Decode, Error, READ_DEADLINE,
    call::{JSON, METADATA},
    decode::identify,
    list::list_call,
};
use crate::{api::Version, extract::Undecodable, index::Update};

/// The API server ends each watch after this many seconds. One that goes on is no longer connected to it.
const WATCH_SECONDS: RangeInclusive<u64> = 25..=30;
const OVERTIME: Duration = Duration::from_secs(5);
/// A watch that ends with more of its time left was cut short.
const EARLY: Duration = Duration::from_secs(1);
const PAUSE_AFTER_EARLY_END: Duration = Duration::from_millis(100);

#[derive(Deserialize)]
struct Event<'a> {
    r#type: &'a str,
    #[serde(borrow)]
    object: &'a RawValue,
}

struct Watch<D> {
    cluster: Cluster,
    decoder: Arc<D>,
    /// Each change up to this one has been delivered.
    version: Version,
    connection: Connection,
}

struct Connection {
    events: BoxStream<'static, io::Result<String>>,
    ends: Instant,
}

impl Cluster {
    /// Returns once the watch is open. Each update comes with the version that it brings the resource to.
    pub(super) async fn watch<D: Decode>(
        &self,
        decoder: &Arc<D>,
        version: Version,
    ) -> Result<impl Stream<Item = Result<(Version, Update<D::Item>), Error>> + use<D>, Error> {
        let connection = Connection::open(self, &**decoder, &version).await?;
        let watch = Watch { cluster: self.clone(), decoder: Arc::clone(decoder), version, connection };
        Ok(stream::try_unfold(watch, |mut watch| async move {
            let update = watch.next().await?;
            Ok(Some(((watch.version.clone(), update), watch)))
        }))
    }
}

impl Connection {
    async fn open(cluster: &Cluster, decoder: &impl Decode, after: &Version) -> Result<Self, Error> {
        let seconds = fastrand::u64(WATCH_SECONDS);
        let call = list_call(decoder, "")
            .accept(if decoder.metadata_only() { METADATA } else { JSON })
            .query("watch", "true")
            .query("allowWatchBookmarks", "true")
            .query("timeoutSeconds", &seconds.to_string())
            .query("resourceVersion", after.as_str());
        let body = cluster.within(READ_DEADLINE, cluster.open(call)).await?.into_body();
        let events = body.into_data_stream().map_err(io::Error::other).into_async_read().lines().boxed();
        Ok(Self { events, ends: Instant::now() + Duration::from_secs(seconds) })
    }

    /// `None` once the API server has ended the watch.
    async fn next(&mut self) -> Result<Option<String>, Error> {
        let line = timeout_at(self.ends + OVERTIME, self.events.try_next()).await;
        line.map_err(|_| Error::Timeout(OVERTIME))?.map_err(|error| Error::transport(&error))
    }
}

impl<D: Decode> Watch<D> {
    async fn next(&mut self) -> Result<Update<D::Item>, Error> {
        loop {
            if let Some(line) = self.connection.next().await? {
                return self.decode(&line);
            }
            let was_cut_short = Instant::now() + EARLY < self.connection.ends;
            if was_cut_short {
                sleep(PAUSE_AFTER_EARLY_END).await;
                self.refuse_if_rewound().await?;
            }
            self.connection = Connection::open(&self.cluster, &*self.decoder, &self.version).await?;
            if !was_cut_short {
                // A quiet kind has no other sign of life.
                return Ok(Update::Bookmark(self.version.clone()));
            }
        }
    }

    /// The API server may have restarted on a restored etcd. A watch from a version that is now
    /// in the future would be accepted, and miss everything until then.
    async fn refuse_if_rewound(&mut self) -> Result<(), Error> {
        let current = self.cluster.fence(self.decoder.resource()).await?;
        if current.is_before(&self.version) { Err(Error::Rewound) } else { Ok(()) }
    }

    fn decode(&mut self, line: &str) -> Result<Update<D::Item>, Error> {
        let event: Event<'_> = serde_json::from_str(line).map_err(|_| Undecodable)?;
        let (json, resource) = (event.object.get(), self.decoder.resource());
        let (version, update) = match event.r#type {
            "ADDED" | "MODIFIED" => {
                self.decoder.decode(json).map(|(key, at, item)| (at, Update::Put(key, item)))?
            }
            "DELETED" => identify(resource, json).map(|(key, at)| (at.clone(), Update::Remove(key, at)))?,
            "BOOKMARK" => identify(resource, json).map(|(_, at)| (at.clone(), Update::Bookmark(at)))?,
            _ => {
                let status: Value = serde_json::from_str(json).map_err(|_| Undecodable)?;
                let code = u16::deserialize(&status["code"]).map_err(|_| Undecodable)?;
                return Err(Error::refusal(code, &status));
            }
        };
        self.version = version;
        Ok(update)
    }
}
