//! Reads: paginated lists, single objects, and the fence.

use std::{pin::pin, sync::Arc, time::Duration};

use bytes::Bytes;
use futures::{Stream, TryStreamExt, stream};
use serde::Deserialize;
use serde_json::value::RawValue;

use super::{
    Call, Cluster, Decode, Error,
    call::{JSON, METADATA_LIST},
    decode::Versions,
    url,
};
use crate::{
    api::{Key, Resource, Span, Version},
    decide::{Listing, Need},
    extract::Undecodable,
};

const PAGE_DEADLINE: Duration = Duration::from_secs(30);
const FIRST_PAGE: usize = 250;
/// Later pages are sized to this, which bounds memory whatever the size of the objects.
const PAGE_BYTES: usize = 2 << 20;
const MOST_OBJECTS: usize = 5000;
/// For a page of metadata the API server still loads the whole objects, whose size the reply does not show.
const MOST_METADATA: usize = 1000;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Freshness {
    Current,
    /// The API server may answer from its cache, which is faster and may lag as a watch may.
    Cached,
}

pub struct Page<T> {
    /// The same for each page of one list.
    pub version: Version,
    pub objects: Vec<(Key, T)>,
}

#[derive(Deserialize)]
struct Envelope<'a> {
    metadata: Position,
    #[serde(default)]
    kind: &'a str,
    /// Null or absent in some empty lists, such as that of admission policies in Kubernetes 1.30.
    #[serde(borrow)]
    items: Option<Vec<&'a RawValue>>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Position {
    resource_version: Version,
    #[serde(default)]
    r#continue: String,
}

impl Cluster {
    /// Lists a span as it is now. One page is decoded, off this thread, while the next is fetched.
    pub fn list<D: Decode>(
        &self,
        decoder: &Arc<D>,
        span: &Span,
    ) -> impl Stream<Item = Result<Page<D::Item>, Error>> + Send + use<D> {
        self.list_as(Freshness::Current, decoder, span)
    }

    pub(super) fn list_as<D: Decode>(
        &self,
        freshness: Freshness,
        decoder: &Arc<D>,
        span: &Span,
    ) -> impl Stream<Item = Result<Page<D::Item>, Error>> + Send + use<D> {
        let namespace = if let Span::Namespace(namespace) = span { namespace.clone() } else { "".into() };
        let start = (self.clone(), Arc::clone(decoder), namespace, Some((FIRST_PAGE, String::new())));
        let pages = stream::try_unfold(start, move |(cluster, decoder, namespace, next)| async move {
            let Some((limit, token)) = next else { return Ok::<_, Error>(None) };
            let mut call = list_call(&*decoder, &namespace).query("limit", &limit.to_string());
            if !token.is_empty() {
                call = call.query("continue", &token);
            } else if freshness == Freshness::Cached {
                // Version 0 means the same, but makes the API server ignore the limit.
                call = call.query("resourceVersion", "1").query("resourceVersionMatch", "NotOlderThan");
            }
            let (position, items) = cluster.page(call).await?;
            let average = items.iter().map(Bytes::len).sum::<usize>().checked_div(items.len());
            let most = if decoder.metadata_only() { MOST_METADATA } else { MOST_OBJECTS };
            let limit = average.map_or(limit, |bytes| (PAGE_BYTES / bytes.max(1)).clamp(10, most));
            let next = (!position.r#continue.is_empty()).then_some((limit, position.r#continue));
            let page = decode_page(Arc::clone(&decoder), position.resource_version, items);
            Ok(Some((page, (cluster, decoder, namespace, next))))
        });
        pages.try_buffered(2)
    }

    /// All of a list at once.
    pub async fn list_all<D: Decode>(&self, decoder: &Arc<D>, span: &Span) -> Result<Page<D::Item>, Error> {
        let mut all = Page { version: Version::default(), objects: Vec::new() };
        let mut pages = pin!(self.list(decoder, span));
        while let Some(page) = pages.try_next().await? {
            all.version = page.version;
            all.objects.extend(page.objects);
        }
        Ok(all)
    }

    /// The name and version of each object in a span.
    pub async fn listing(&self, need: &Need) -> Result<Listing, Error> {
        let all = self.list_all(&Arc::new(Versions(need.resource)), &need.span).await?;
        Ok(Listing { version: all.version, objects: all.objects.into_iter().collect() })
    }

    /// One object, by a list: that needs no `get` right, and cannot mistake a wrong URL for a missing object.
    pub async fn fetch<D: Decode>(&self, decoder: &Arc<D>, key: &Key) -> Result<Option<D::Item>, Error> {
        let (position, items) = self.page(named(list_call(&**decoder, &key.namespace), &key.name)).await?;
        let page = decode_page(Arc::clone(decoder), position.resource_version, items).await?;
        Ok(page.objects.into_iter().find(|(found, _)| found == key).map(|(_, item)| item))
    }

    /// The version that a list of this resource would have now, for the price of reading one key.
    pub async fn fence(&self, resource: Resource) -> Result<Version, Error> {
        let call = named(list_call(&Versions(resource), "default"), "refguard-fence");
        Ok(self.page(call).await?.0.resource_version)
    }

    async fn page(&self, call: Call) -> Result<(Position, Vec<Bytes>), Error> {
        let body = self.bytes(call, PAGE_DEADLINE).await?;
        let envelope: Envelope<'_> = serde_json::from_slice(&body).map_err(|_| Undecodable)?;
        // A reply that is not a list must not pass for an empty one.
        if envelope.items.is_none() && !envelope.kind.ends_with("List") {
            return Err(Error::Undecodable);
        }
        let items = envelope.items.iter().flatten().map(|item| body.slice_ref(item.get().as_bytes()));
        Ok((envelope.metadata, items.collect()))
    }
}

pub(super) fn list_call(decoder: &impl Decode, namespace: &str) -> Call {
    let accept = if decoder.metadata_only() { METADATA_LIST } else { JSON };
    let call = Call::get(url(decoder.resource(), namespace, "")).accept(accept);
    decoder.label_selector().into_iter().fold(call, |call, selector| call.query("labelSelector", selector))
}

fn named(call: Call, name: &str) -> Call {
    let escaped = name.replace('\\', r"\\").replace(',', r"\,").replace('=', r"\=");
    call.query("fieldSelector", &format!("metadata.name={escaped}"))
}

async fn decode_page<D: Decode>(
    decoder: Arc<D>,
    version: Version,
    items: Vec<Bytes>,
) -> Result<Page<D::Item>, Error> {
    let decode = move |item: Bytes| {
        let (key, _, item) = decoder.decode(str::from_utf8(&item).map_err(|_| Undecodable)?)?;
        Ok((key, item))
    };
    let task =
        tokio::task::spawn_blocking(|| items.into_iter().map(decode).collect::<Result<_, Undecodable>>());
    Ok(Page { version, objects: task.await.map_err(|_| Undecodable)?? })
}
