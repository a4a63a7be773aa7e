//! How kinds, objects and their versions are named. Kinds and keys are interned, so each
//! mention of one in the index costs a pointer.

use std::{fmt, ops::Deref};

use compact_str::CompactString;
use internment::{ArcIntern, Intern};
use serde::{Deserialize, Serialize, Serializer};

pub type Name = CompactString;

/// A group and kind. The version is no part of an object's identity.
#[derive(Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Kind(Intern<(Name, Name)>);

impl Kind {
    pub fn new(group: &str, kind: &str) -> Self {
        Self(Intern::new((group.into(), kind.into())))
    }

    /// The kind that an `apiVersion` and `kind` pair names, and the version in it.
    pub fn versioned<'a>(api_version: &'a str, kind: &str) -> (Self, &'a str) {
        let (group, version) = api_version.split_once('/').unwrap_or(("", api_version));
        (Self::new(group, kind), version)
    }

    /// Reads what `Display` writes: `Secret`, `Deployment.apps`.
    pub fn parse(text: &str) -> Self {
        let (kind, group) = text.split_once('.').unwrap_or((text, ""));
        Self::new(group, kind)
    }

    pub fn group(self) -> &'static str {
        &self.0.as_ref().0
    }

    pub fn name(self) -> &'static str {
        &self.0.as_ref().1
    }

    pub fn is(self, group: &str, kind: &str) -> bool {
        self.name() == kind && self.group() == group
    }
}

impl fmt::Display for Kind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.group() {
            "" => f.write_str(self.name()),
            group => write!(f, "{}.{group}", self.name()),
        }
    }
}

/// A kind at one served version: all that it takes to build its URLs.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Resource(Intern<ResourceParts>);

#[derive(Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize)]
pub struct ResourceParts {
    pub kind: Kind,
    pub version: Name,
    pub plural: Name,
    pub namespaced: bool,
}

impl Resource {
    pub fn new(kind: Kind, version: &str, plural: &str, namespaced: bool) -> Self {
        Self(Intern::new(ResourceParts { kind, version: version.into(), plural: plural.into(), namespaced }))
    }

    /// A cluster-scoped resource whose names are known without discovery.
    pub fn of<K: kube::Resource<DynamicType = (), Scope = kube::core::ClusterResourceScope>>() -> Self {
        Self::new(Kind::new(&K::group(&()), &K::kind(&())), &K::version(&()), &K::plural(&()), false)
    }

    pub fn namespaces() -> Self {
        Self::new(Kind::new("", "Namespace"), "v1", "namespaces", false)
    }

    /// The two resources through which a cluster gains and loses kinds: CRDs, then APIServices.
    pub fn definitions() -> [Self; 2] {
        let crd = Kind::new("apiextensions.k8s.io", "CustomResourceDefinition");
        let service = Kind::new("apiregistration.k8s.io", "APIService");
        [
            Self::new(crd, "v1", "customresourcedefinitions", false),
            Self::new(service, "v1", "apiservices", false),
        ]
    }

    pub fn api_version(self) -> String {
        match self.kind.group() {
            "" => self.version.to_string(),
            group => format!("{group}/{}", self.version),
        }
    }

    /// `api/v1`, `apis/apps/v1`.
    pub fn api_path(self) -> String {
        let root = if self.kind.group().is_empty() { "api" } else { "apis" };
        format!("{root}/{}", self.api_version())
    }
}

impl Deref for Resource {
    type Target = ResourceParts;

    fn deref(&self) -> &ResourceParts {
        &self.0
    }
}

/// As RBAC and kubectl spell it: `secrets`, `deployments.apps`.
impl fmt::Display for Resource {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.kind.group() {
            "" => f.write_str(&self.plural),
            group => write!(f, "{}.{group}", self.plural),
        }
    }
}

/// One object's name in the cluster, whether or not the object exists.
#[derive(Clone, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Key(ArcIntern<KeyParts>);

#[derive(PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct KeyParts {
    pub kind: Kind,
    /// Empty for a cluster-scoped object.
    pub namespace: Name,
    pub name: Name,
}

impl Key {
    pub fn new(kind: Kind, namespace: &str, name: &str) -> Self {
        Self(ArcIntern::new(KeyParts { kind, namespace: namespace.into(), name: name.into() }))
    }

    /// As kubectl prints and reads it: `secret/db`, `deployment.apps/web`.
    pub fn kubectl_name(&self) -> String {
        format!("{}/{}", self.kind.to_string().to_lowercase(), self.name)
    }

    /// The Namespace object that this one lives in.
    pub fn home(&self) -> Option<Self> {
        (!self.namespace.is_empty()).then(|| Self::new(Resource::namespaces().kind, "", &self.namespace))
    }
}

impl Deref for Key {
    type Target = KeyParts;

    fn deref(&self) -> &KeyParts {
        &self.0
    }
}

/// `Secret shop/db`. Some kinds allow control characters in names, so those are escaped.
impl fmt::Display for Key {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let slash = if self.namespace.is_empty() { "" } else { "/" };
        write!(f, "{} {}{slash}{}", self.kind.name(), self.namespace.escape_debug(), self.name.escape_debug())
    }
}

impl fmt::Debug for Key {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

impl fmt::Debug for Kind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

impl Serialize for Kind {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

/// The part of a kind that a list covers.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum Span {
    Cluster,
    Namespace(Name),
}

impl Span {
    /// The narrowest span that has this object in it.
    pub fn around(key: &Key) -> Self {
        if key.namespace.is_empty() { Self::Cluster } else { Self::Namespace(key.namespace.clone()) }
    }

    pub fn contains(&self, key: &Key) -> bool {
        match self {
            Self::Cluster => true,
            Self::Namespace(namespace) => *namespace == key.namespace,
        }
    }
}

/// A resourceVersion.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Version(Name);

impl Version {
    pub fn of(object: &impl kube::Resource) -> Self {
        object.meta().resource_version.as_deref().unwrap_or_default().into()
    }

    pub fn as_str(&self) -> &str {
        &self.0
    }

    /// Whether this version is known to be `other`, or a later one of the same resource.
    pub fn has_reached(&self, other: &Self) -> bool {
        self.rank().zip(other.rank()).is_some_and(|(this, other)| this >= other)
    }

    /// Whether this version is known to be an earlier one of the same resource.
    pub fn is_before(&self, other: &Self) -> bool {
        self.rank().zip(other.rank()).is_some_and(|(this, other)| this < other)
    }

    /// Only decimals have an order (KEP-5504), and an aggregated API may use anything.
    fn rank(&self) -> Option<(usize, &str)> {
        let digits = self.as_str();
        let decimal =
            !digits.is_empty() && !digits.starts_with('0') && digits.bytes().all(|b| b.is_ascii_digit());
        decimal.then_some((digits.len(), digits))
    }
}

impl From<&str> for Version {
    fn from(text: &str) -> Self {
        Self(text.into())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_decimal_versions_are_ordered() {
        let order = |a: &str, b: &str| {
            let (a, b) = (Version::from(a), Version::from(b));
            (a.is_before(&b), a.has_reached(&b))
        };
        assert_eq!(order("10", "9"), (false, true));
        assert_eq!(order("9", "9"), (false, true));
        assert_eq!(order("99999999999999999999999", "100000000000000000000000"), (true, false));
        for opaque in ["", "0", "012", "a1"] {
            assert_eq!([order(opaque, "1"), order("1", opaque)], [(false, false); 2]);
        }
    }

    #[test]
    fn a_kind_reads_back_from_status() {
        for kind in [Kind::new("", "Secret"), Kind::new("gateway.networking.k8s.io", "Gateway")] {
            assert_eq!(Kind::parse(&kind.to_string()), kind);
        }
    }
}
