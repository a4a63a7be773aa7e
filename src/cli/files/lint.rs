//! Checks an object's shape against an OpenAPI schema, as the API server would on an apply.
//!
//! A fault never quotes a value, which could be a Secret's. The CEL rules in a policy's schema are
//! left to [`crate::compile`], which enforces the same ones.

use itertools::Itertools;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use kube::CustomResourceExt;
use regex::Regex;
use serde_json::{Map, Value, json};

use super::{Document, node::member};
use crate::{
    api::{ReferencePolicy, Resource},
    compile::closest,
};

/// A field, and what is wrong with it.
type Fault = (String, String);

pub struct Linter {
    schema: Value,
    /// What a `$ref` points into.
    openapi: Value,
}

impl Linter {
    pub(super) fn of_policies() -> Self {
        let crd = json!(ReferencePolicy::crd());
        let spec = &crd["spec"]["versions"][0]["schema"]["openAPIV3Schema"]["properties"]["spec"];
        let mut metadata = json!(schemars::schema_for!(ObjectMeta));
        metadata["required"] = json!(["name"]);
        metadata["properties"]["name"] = json!({
            "type": "string",
            "maxLength": 253,
            "description": "A name has lowercase letters and digits, with `-` or `.` between them.",
            "pattern": r"^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$",
        });
        let properties =
            json!({"apiVersion": {}, "kind": {}, "metadata": metadata, "spec": spec, "status": {}});
        let schema = json!({"type": "object", "required": ["metadata", "spec"], "properties": properties});
        Self { schema, openapi: Value::Null }
    }

    /// For a kind that the OpenAPI document of its group and version describes.
    pub fn of(resource: Resource, openapi: Value) -> Option<Self> {
        let kind = json!({"group": resource.kind.group(), "version": resource.version, "kind": resource.kind.name()});
        let describes = |it: &&Value| {
            it["x-kubernetes-group-version-kind"].as_array().is_some_and(|all| all.contains(&kind))
        };
        let schema = openapi["components"]["schemas"].as_object()?.values().find(describes)?.clone();
        Some(Self { schema, openapi })
    }

    /// A line for each fault.
    pub fn check(&self, document: &Document) -> Vec<String> {
        let faults = self.faults(&document.value, &self.schema, "");
        faults.iter().map(|(field, message)| document.fault(field, message)).collect()
    }

    fn faults(&self, value: &Value, schema: &Value, field: &str) -> Vec<Fault> {
        // Kubernetes wraps a reference in `allOf` where it adds a description.
        let reference = schema["$ref"].as_str().or_else(|| schema["allOf"][0]["$ref"].as_str());
        let schema = reference.and_then(|it| self.openapi.pointer(it.strip_prefix('#')?)).unwrap_or(schema);
        let own = wrong_type(value, schema)
            .or_else(|| wrong_size(value, schema))
            .or_else(|| wrong_text(value, schema));
        match (own, value) {
            (Some(message), _) => vec![(field.to_owned(), message)],
            (None, Value::Array(items)) => (items.iter().enumerate())
                .flat_map(|(number, item)| self.faults(item, &schema["items"], &format!("{field}[{number}]")))
                .collect(),
            (None, Value::Object(members)) => self.faults_among(members, schema, field),
            (None, _) => Vec::new(),
        }
    }

    fn faults_among(&self, members: &Map<String, Value>, schema: &Value, field: &str) -> Vec<Fault> {
        let known = || schema["properties"].as_object().into_iter().flat_map(Map::keys).map(String::as_str);
        let is_closed = known().next().is_some() && schema["x-kubernetes-preserve-unknown-fields"] != true;
        let (mut faults, mut given) = (Vec::new(), Vec::new());
        for (key, value) in members {
            let (field, own) = (member(field, key), schema["properties"].get(key));
            if own.is_none() && is_closed {
                let meant = closest(key, known());
                given.extend(meant);
                faults.push((field, format!("unknown field; {}", suggest(meant, known()))));
            } else if !value.is_null() {
                given.push(key);
                faults.extend(self.faults(value, own.unwrap_or(&schema["additionalProperties"]), &field));
            }
        }
        let missing = words(&schema["required"]).filter(|key| !given.contains(key));
        faults.extend(missing.map(|key| (member(field, key), "it is required".to_owned())));
        faults
    }
}

fn wrong_type(value: &Value, schema: &Value) -> Option<String> {
    let expected = match schema["type"].as_str()? {
        "object" if !value.is_object() => "a map",
        "array" if !value.is_array() => "a list",
        "string" if value.is_number() || value.is_boolean() => "a string, so put it in quotes",
        "string" if !value.is_string() => "a string",
        "boolean" if !value.is_boolean() => "true or false, without quotes",
        "integer" if !value.is_number() => "a number, without quotes",
        _ => return None,
    };
    Some(format!("it must be {expected}"))
}

fn wrong_size(value: &Value, schema: &Value) -> Option<String> {
    let (size, measure, unit) = match value {
        Value::String(text) => (text.chars().count(), "Length", "characters"),
        Value::Array(items) => (items.len(), "Items", "items"),
        Value::Object(members) => (members.len(), "Properties", "entries"),
        _ => return None,
    };
    let limit = |end| schema[format!("{end}{measure}")].as_u64();
    if size == 0 && limit("min").is_some_and(|least| least > 0) {
        return Some("it must not be empty".to_owned());
    }
    limit("max")
        .filter(|most| size as u64 > *most)
        .map(|most| format!("it has {size} {unit}, and the limit is {most}"))
}

fn wrong_text(value: &Value, schema: &Value) -> Option<String> {
    let (text, choices) = (value.as_str()?, &schema["enum"]);
    if choices.is_array() && !words(choices).contains(&text) {
        return Some(format!("unknown value; {}", suggest(closest(text, words(choices)), words(choices))));
    }
    let pattern = Regex::new(schema["pattern"].as_str()?).ok()?;
    let meaning = schema["description"].as_str().unwrap_or_default();
    (!pattern.is_match(text))
        .then(|| format!("it is not well formed. {}", meaning.split_whitespace().join(" ")))
}

fn suggest<'a>(meant: Option<&str>, mut choices: impl Iterator<Item = &'a str>) -> String {
    meant.map_or_else(
        || format!("expected one of `{}`", choices.join("`, `")),
        |it| format!("did you mean `{it}`?"),
    )
}

fn words(list: &Value) -> impl Iterator<Item = &str> {
    list.as_array().into_iter().flatten().filter_map(Value::as_str)
}
