//! One request, and the URL that it goes to.

use bytes::Bytes;
use http::{Method, Request, header};
use kube::client::Body;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};

use crate::api::Resource;

pub(super) const JSON: &str = "application/json";
pub(super) const METADATA: &str = "application/json;as=PartialObjectMetadata;g=meta.k8s.io;v=v1";
pub(super) const METADATA_LIST: &str = "application/json;as=PartialObjectMetadataList;g=meta.k8s.io;v=v1";
/// RBAC names may hold any character but `/` and `%`.
const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.');
/// A POST to this stores nothing.
pub(super) const ACCESS_REVIEWS: &str = "/apis/authorization.k8s.io/v1/selfsubjectaccessreviews";

pub struct Call {
    method: Method,
    url: String,
    accept: &'static str,
    body: Option<(&'static str, Bytes)>,
}

impl Call {
    pub fn get(url: String) -> Self {
        Self { method: Method::GET, url, accept: JSON, body: None }
    }

    pub fn with_body(method: Method, url: String, body: &impl serde::Serialize) -> Self {
        let content_type = if method == Method::PATCH { "application/merge-patch+json" } else { JSON };
        Self {
            method,
            body: Some((content_type, serde_json::to_vec(body).unwrap_or_default().into())),
            ..Self::get(url)
        }
    }

    #[must_use]
    pub fn query(mut self, name: &str, value: &str) -> Self {
        let joint = if self.url.contains('?') { '&' } else { '?' };
        self.url = format!("{}{joint}{name}={}", self.url, utf8_percent_encode(value, ESCAPED));
        self
    }

    pub(super) fn accept(self, accept: &'static str) -> Self {
        Self { accept, ..self }
    }

    pub(super) fn content_type(self, content_type: &'static str) -> Self {
        Self { body: self.body.map(|(_, body)| (content_type, body)), ..self }
    }

    pub(super) fn is_a_read(&self) -> bool {
        self.method == Method::GET || self.url == ACCESS_REVIEWS
    }

    pub(super) fn is_within(&self, namespace: &str) -> bool {
        self.url.contains(&format!("/namespaces/{namespace}/"))
    }

    pub(super) fn request(&self) -> http::Result<Request<Body>> {
        let request =
            Request::builder().method(&self.method).uri(&self.url).header(header::ACCEPT, self.accept);
        match &self.body {
            Some((content_type, body)) => {
                request.header(header::CONTENT_TYPE, *content_type).body(body.clone().into())
            }
            None => request.body(Body::empty()),
        }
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
