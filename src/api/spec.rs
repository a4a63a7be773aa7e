//! The ReferencePolicy spec. Doc comments here become the text of `kubectl explain`.

#![expect(clippy::duplicated_attributes, reason = "printer columns share their types and priorities")]

use std::collections::BTreeMap;

use kube::{CustomResource, KubeSchema};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Kind, PolicyStatus};

/// Says which kinds refer to which, and how refguard keeps the objects that they name.
#[derive(CustomResource, KubeSchema, Clone, Debug, PartialEq, Serialize, Deserialize)]
#[kube(
    group = "refguard.io",
    version = "v1alpha1",
    kind = "ReferencePolicy",
    shortname = "refpol",
    status = "PolicyStatus",
    doc = "A ReferencePolicy keeps objects from being deleted while other objects refer to them.",
    printcolumn(name = "Mode", type_ = "string", json_path = ".spec.mode"),
    printcolumn(name = "On Delete", type_ = "string", json_path = ".spec.onDelete"),
    printcolumn(
        name = "Ready",
        type_ = "string",
        json_path = ".status.conditions[?(@.type==\"Ready\")].status"
    ),
    printcolumn(
        name = "Reason",
        type_ = "string",
        json_path = ".status.conditions[?(@.type==\"Ready\")].reason"
    ),
    printcolumn(name = "Protected", type_ = "integer", json_path = ".status.protected"),
    printcolumn(name = "Held", type_ = "integer", json_path = ".status.held"),
    printcolumn(name = "Age", type_ = "date", json_path = ".metadata.creationTimestamp"),
    printcolumn(name = "Referrers", type_ = "integer", json_path = ".status.referrers", priority = "1"),
    printcolumn(name = "Dangling", type_ = "integer", json_path = ".status.dangling", priority = "1"),
    printcolumn(
        name = "Message",
        type_ = "string",
        json_path = ".status.conditions[?(@.type==\"Ready\")].message",
        priority = "1"
    )
)]
#[x_kube(
    validation = Rule::new("!(self.protect == 'Never' && self.onDelete == 'Deny')").message(DENY_NEEDS_FINALIZER),
    validation = Rule::new(
        "!has(self.deleteUnreferencedAfter) || self.references.all(r, r.targets.all(t, has(t.selector) && (\
         has(t.selector.matchLabels) && size(t.selector.matchLabels) > 0 || \
         has(t.selector.matchExpressions) && size(t.selector.matchExpressions) > 0)))"
    ).message(DELETING_NEEDS_SELECTOR)
)]
#[serde(rename_all = "camelCase")]
pub struct PolicySpec {
    /// Enforce writes finalizers. Audit writes nothing on targets and only reports what Enforce would do.
    #[serde(default)]
    pub mode: Mode,
    /// Hold accepts the delete of a referenced target and makes it wait. Deny refuses it.
    #[serde(default)]
    pub on_delete: OnDelete,
    /// WhileReferenced protects a target from its first referrer to its last. Always protects each
    /// target in scope ahead of time. Never writes no finalizer, for a policy that only deletes leaks.
    #[serde(default)]
    pub protect: Protect,
    /// Limits the policy to targets in namespaces with these labels. Cluster-scoped targets always pass.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub namespace_selector: Option<LabelSelector>,
    /// Deletes a target in scope that has had no referrer for this long, such as 10m or 1h30m.
    /// Each target needs a selector.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 32), regex(pattern = r"^([0-9]{1,6}(h|m|s))+$"))]
    #[x_kube(validation = Rule::new("duration(self) >= duration('1s')").message("must be at least 1s"))]
    pub delete_unreferenced_after: Option<String>,
    /// The kinds that hold references. Each is read with each entry of `references`.
    #[schemars(length(min = 1, max = 32))]
    pub referrers: Vec<ReferrerSpec>,
    /// Where the references are in a referrer, and which kinds they may name.
    #[schemars(length(min = 1, max = 32))]
    pub references: Vec<ReferenceSpec>,
}

pub const DENY_NEEDS_FINALIZER: &str =
    "onDelete: Deny needs a finalizer, so it cannot go with protect: Never";
pub const DELETING_NEEDS_SELECTOR: &str = "deleteUnreferencedAfter needs a non-empty selector on each target";
pub const NEEDS_A_SOURCE: &str = "a reference needs paths, an expression, or both";

impl PolicySpec {
    pub fn targets(&self) -> impl Iterator<Item = &TargetSpec> {
        self.references.iter().flat_map(|reference| &reference.targets)
    }

    pub fn target_kinds(&self) -> impl Iterator<Item = Kind> {
        self.targets().map(|target| target.kind.resolve().0)
    }

    /// Each kind that the policy names, on either side.
    pub fn kinds(&self) -> impl Iterator<Item = Kind> {
        let referrers = self.referrers.iter().map(|referrer| referrer.kind.resolve().0);
        referrers.chain(self.target_kinds())
    }
}

#[derive(JsonSchema, Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum Mode {
    #[default]
    Enforce,
    Audit,
}

#[derive(JsonSchema, Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum OnDelete {
    #[default]
    Hold,
    Deny,
}

#[derive(JsonSchema, Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum Protect {
    #[default]
    WhileReferenced,
    Always,
    Never,
}

#[derive(JsonSchema, Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum CrossNamespace {
    #[default]
    Ignore,
    Allow,
}

#[derive(JsonSchema, Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct KindSpec {
    /// The group and version, as in a manifest: v1, apps/v1.
    #[schemars(length(max = 317), regex(pattern = r"^([a-z0-9][-a-z0-9.]*/)?[a-z][-a-z0-9]*$"))]
    pub api_version: String,
    /// The kind, as in a manifest: Secret, Deployment.
    #[schemars(length(max = 63), regex(pattern = r"^[A-Za-z][-A-Za-z0-9]*$"))]
    pub kind: String,
    /// If true, the cluster need not have this kind. The policy picks it up once it is installed.
    #[serde(default)]
    pub if_installed: bool,
}

impl KindSpec {
    /// The kind, and the version asked for.
    pub fn resolve(&self) -> (Kind, &str) {
        Kind::versioned(&self.api_version, &self.kind)
    }
}

/// A kind whose objects name targets.
#[derive(JsonSchema, Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ReferrerSpec {
    #[serde(flatten)]
    pub kind: KindSpec,
    /// A path at which all `paths` start for this kind, such as spec.template.spec.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(length(min = 1, max = 1024))]
    pub root: Option<String>,
    /// A CEL condition on `object`. Where it is false, the object refers to nothing.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(length(min = 1, max = 4096))]
    pub when: Option<String>,
}

/// Fields of a referrer that name objects of the given kinds.
#[derive(KubeSchema, Clone, Debug, PartialEq, Serialize, Deserialize)]
#[x_kube(
    validation = Rule::new("has(self.paths) && size(self.paths) > 0 || has(self.expression)").message(NEEDS_A_SOURCE)
)]
#[serde(rename_all = "camelCase")]
pub struct ReferenceSpec {
    /// The kinds that may be named. A reference with no kind of its own means the first.
    #[schemars(length(min = 1, max = 16))]
    pub targets: Vec<TargetSpec>,
    /// JSONPaths (RFC 9535) that each yield a name, a namespace/name, an object with a `name`, or a list of those.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 256), inner(length(min = 1, max = 1024)))]
    pub paths: Vec<String>,
    /// A CEL expression on `object` that yields what a path does, for names that must be computed.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(length(min = 1, max = 4096))]
    pub expression: Option<String>,
    /// The namespace that the targets are in, whatever the referrer says.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 63), regex(pattern = r"^[a-z0-9]([-a-z0-9]*[a-z0-9])?$"))]
    pub namespace: Option<String>,
    /// Whether a namespaced referrer may name a target in another namespace. Allow lets any tenant
    /// who can create a referrer keep another tenant's objects from being deleted.
    #[serde(default)]
    pub cross_namespace: CrossNamespace,
}

/// A kind whose objects are protected.
#[derive(JsonSchema, Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct TargetSpec {
    #[serde(flatten)]
    pub kind: KindSpec,
    /// Limits the policy to targets with these labels.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub selector: Option<LabelSelector>,
    /// Limits the policy to targets for which this CEL condition on `object.metadata` is true.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(length(min = 1, max = 4096))]
    pub when: Option<String>,
}

/// Kubernetes' label selector, with limits and a closed set of operators.
#[derive(JsonSchema, Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct LabelSelector {
    /// Labels that must all be present, with these values.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    #[schemars(extend("maxProperties" = 32))]
    pub match_labels: BTreeMap<String, String>,
    /// Conditions on labels that must all hold.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 32))]
    pub match_expressions: Vec<LabelRequirement>,
}

/// A condition on one label.
#[derive(KubeSchema, Clone, Debug, PartialEq, Serialize, Deserialize)]
#[x_kube(
    validation = Rule::new("(self.operator in ['In', 'NotIn']) == (has(self.values) && size(self.values) > 0)")
        .message(VALUES_FIT_OPERATOR)
)]
pub struct LabelRequirement {
    /// The label's key.
    #[schemars(length(min = 1, max = 317))]
    pub key: String,
    /// How the label relates to `values`.
    pub operator: LabelOperator,
    /// The values for In and NotIn.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 256), inner(length(max = 63)))]
    pub values: Vec<String>,
}

pub const VALUES_FIT_OPERATOR: &str = "In and NotIn need values, and Exists and DoesNotExist take none";

#[derive(JsonSchema, Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum LabelOperator {
    In,
    NotIn,
    Exists,
    DoesNotExist,
}
