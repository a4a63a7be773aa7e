//! Checks a path against a kind's OpenAPI v3 schema, by running it over schemas instead of values.

use std::{
    collections::{BTreeMap, HashMap, HashSet},
    ptr,
};

use itertools::Itertools;
use jsonpath_rust::parser::model::{Segment, Selector};
use serde::Deserialize;

use super::{
    closest,
    path::{self, Path},
};
use crate::api::Resource;

/// The schemas of one group and version, with only what paths need.
#[derive(Debug, Default, Deserialize)]
#[serde(default)]
pub struct Document {
    components: Components,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default)]
struct Components {
    schemas: HashMap<String, Schema>,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Schema {
    #[serde(rename = "type")]
    type_: String,
    #[serde(rename = "$ref")]
    reference: Option<String>,
    all_of: Vec<Schema>,
    properties: BTreeMap<String, Schema>,
    additional_properties: Option<Additional>,
    items: Option<Box<Schema>>,
    #[serde(rename = "x-kubernetes-preserve-unknown-fields")]
    preserves_unknown: bool,
    #[serde(rename = "x-kubernetes-group-version-kind")]
    kinds: Vec<kube::core::GroupVersionKind>,
}

#[derive(Debug, Deserialize)]
#[serde(untagged)]
enum Additional {
    Allowed(bool),
    Values(Box<Schema>),
}

/// A schema with no type, which any value fits.
static ANYTHING: Schema = Schema {
    type_: String::new(),
    reference: None,
    all_of: Vec::new(),
    properties: BTreeMap::new(),
    additional_properties: None,
    items: None,
    preserves_unknown: true,
    kinds: Vec::new(),
};

impl Schema {
    /// The schema of members that `properties` does not name.
    fn other_members(&self) -> Option<&Self> {
        match &self.additional_properties {
            Some(Additional::Values(values)) => Some(values),
            Some(Additional::Allowed(true)) => Some(&ANYTHING),
            _ if !matches!(self.type_.as_str(), "object" | "") => None,
            _ => (self.preserves_unknown || self.properties.is_empty()).then_some(&ANYTHING),
        }
    }

    fn member(&self, key: &str) -> Option<&Self> {
        self.properties.get(key).or_else(|| self.other_members())
    }

    fn item(&self) -> Option<&Self> {
        self.items
            .as_deref()
            .or_else(|| (self.type_.is_empty() && self.properties.is_empty()).then_some(&ANYTHING))
    }

    fn children(&self) -> impl Iterator<Item = &Self> {
        self.properties.values().chain(self.other_members()).chain(self.item())
    }
}

/// Why a path finds nothing in any object of a kind.
#[derive(Clone, Debug, PartialEq)]
pub struct Misfit {
    /// How many segments did fit. Of several kinds, the one that got furthest explains best.
    pub depth: usize,
    pub message: String,
}

/// The places in a kind's schema that a path has reached.
#[derive(Clone)]
pub struct Cursor<'a> {
    document: &'a Document,
    at: Vec<&'a Schema>,
}

impl Document {
    pub fn cursor(&self, resource: Resource) -> Option<Cursor<'_>> {
        let describes = |schema: &&Schema| {
            schema
                .kinds
                .iter()
                .any(|gvk| resource.kind.is(&gvk.group, &gvk.kind) && gvk.version == resource.version)
        };
        Some(Cursor { document: self, at: vec![self.components.schemas.values().find(describes)?] })
    }

    /// Follows `$ref`, which the API server wraps in a one-item `allOf` to add a description.
    fn resolve<'a>(&'a self, schema: &'a Schema) -> &'a Schema {
        match schema.reference.as_ref().or_else(|| schema.all_of.first()?.reference.as_ref()) {
            Some(reference) => {
                let name = reference.trim_start_matches("#/components/schemas/");
                self.components.schemas.get(name).unwrap_or(&ANYTHING)
            }
            None => schema,
        }
    }
}

impl<'a> Cursor<'a> {
    pub fn follow(&self, path: &Path) -> Result<Self, Misfit> {
        self.walk(path.segments(), String::new())
    }

    /// Checks that `path` leads to something that can be a reference.
    pub fn check_reference(&self, path: &Path) -> Result<(), Misfit> {
        let end = self.follow(path)?;
        let values = end.closure(|schema| schema.items.as_deref().into_iter().collect());
        if values.at.iter().any(|schema| schema.type_ == "string" || schema.member("name").is_some()) {
            return Ok(());
        }
        let message = match values.keys().join("`, `").as_str() {
            "" => format!("`{}` is not a string, so it cannot name an object", path.text),
            keys => format!("`{}` is an object with no `name`; go on to one of `{keys}`", path.text),
        };
        Err(Misfit { depth: path.segments().len(), message })
    }

    /// Whether `path` takes the `name` out of an object that also declares a `namespace`.
    pub fn drops_a_namespace(&self, path: &Path) -> bool {
        let Some((Segment::Selector(Selector::Name(last)), before)) = path.segments().split_last() else {
            return false;
        };
        let is_own_name =
            matches!(before.last(), Some(Segment::Selector(Selector::Name(key))) if key == "metadata");
        last == "name"
            && !is_own_name
            && self.walk(before, String::new()).is_ok_and(|it| it.keys().contains(&"namespace"))
    }

    fn walk(&self, segments: &[Segment], mut so_far: String) -> Result<Self, Misfit> {
        let mut cursor = self.clone();
        for (depth, segment) in segments.iter().enumerate() {
            let descends = matches!(segment, Segment::Descendant(_));
            if descends {
                cursor = cursor.closure(|schema| schema.children().collect());
            }
            if let (true, [Selector::Name(key)]) = (descends, path::selectors(segment))
                && let Some(meant) = cursor.near_miss(key)
            {
                let message = format!(
                    "no field `{key}` at any depth; did you mean `{meant}`? If it is a key in a map, name the map"
                );
                return Err(Misfit { depth, message });
            }
            // Each branch of a union must fit, or a typo in one would go unnoticed.
            let branches = path::selectors(segment).iter().map(|selector| cursor.select(selector, &so_far));
            let reached: Vec<_> = branches.try_collect().map_err(|message| Misfit { depth, message })?;
            cursor = cursor.moved_to(reached.into_iter().flat_map(|branch: Self| branch.at));
            so_far = match path::selectors(segment) {
                [Selector::Name(key)] if descends => format!("{so_far}..{key}"),
                [Selector::Name(key)] => path::member(&so_far, key),
                _ => format!("{so_far}[*]"),
            };
        }
        Ok(cursor)
    }

    fn select(&self, selector: &Selector, so_far: &str) -> Result<Self, String> {
        let schemas = self.at.iter().copied();
        let next = match selector {
            Selector::Name(key) => self.moved_to(schemas.filter_map(|schema| schema.member(key))),
            Selector::Index(_) | Selector::Slice(..) => self.moved_to(schemas.filter_map(Schema::item)),
            Selector::Wildcard | Selector::Filter(_) => self.moved_to(schemas.flat_map(Schema::children)),
        };
        match selector {
            Selector::Name(key) if next.at.is_empty() => return Err(self.no_field(key, so_far)),
            _ if next.at.is_empty() => {
                return Err(format!("`{so_far}` is not a list; drop the brackets after it"));
            }
            Selector::Filter(filter) => {
                for query in path::queries(filter).iter().filter(|query| !query.absolute) {
                    next.walk(&query.segments, format!("{so_far}[*]")).map_err(|misfit| misfit.message)?;
                }
            }
            _ => {}
        }
        Ok(next)
    }

    /// The declared field that an undeclared `key` is one slip away from. Nearly every kind has a map at
    /// some depth, which fits any key, so without this no typo after `..` would be noticed.
    fn near_miss(&self, key: &str) -> Option<&'a str> {
        let is_near = |field: &&str| strsim::osa_distance(&field.to_lowercase(), &key.to_lowercase()) <= 1;
        let has_a_map = self.at.iter().any(|schema| schema.other_members().is_some());
        self.keys().find(is_near).filter(|_| has_a_map && !self.keys().contains(&key))
    }

    fn no_field(&self, key: &str, so_far: &str) -> String {
        let place =
            if so_far.is_empty() { "at the start of the path".into() } else { format!("under `{so_far}`") };
        let advice = if let Some(meant) = closest(key, self.keys()) {
            format!("did you mean `{meant}`?")
        } else if self.at.iter().all(|schema| schema.items.is_some()) {
            format!("it is a list, so write `{}`", path::member(&format!("{so_far}[*]"), key))
        } else if self.keys().next().is_none() {
            "it has no fields, so end the path there".into()
        } else {
            format!("it has `{}`", self.keys().take(12).join("`, `"))
        };
        format!("no field `{key}` {place}; {advice}")
    }

    fn keys(&self) -> impl Iterator<Item = &'a str> {
        self.at.iter().flat_map(|schema| schema.properties.keys().map(String::as_str)).unique()
    }

    fn moved_to(&self, schemas: impl Iterator<Item = &'a Schema>) -> Self {
        let resolved = schemas.map(|schema| self.document.resolve(schema));
        Self { document: self.document, at: resolved.unique_by(|schema| ptr::from_ref(*schema)).collect() }
    }

    /// These places, and all that `next` leads to from them. Schemas can be recursive.
    fn closure(&self, next: impl Fn(&'a Schema) -> Vec<&'a Schema>) -> Self {
        let (mut at, mut seen, mut pending) = (Vec::new(), HashSet::new(), self.at.clone());
        while let Some(schema) = pending.pop() {
            let schema = self.document.resolve(schema);
            if seen.insert(ptr::from_ref(schema)) {
                at.push(schema);
                pending.extend(next(schema));
            }
        }
        Self { document: self.document, at }
    }
}
