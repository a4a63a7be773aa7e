//! What is particular to a Service, for which Kubernetes keeps endpoints and reserves ports.

use k8s_openapi::{
    api::core::v1::{Service, ServiceSpec},
    apimachinery::pkg::apis::meta::v1::OwnerReference,
};
use serde_json::Value;

use crate::{
    api::{Key, Kind, Resource},
    cli::read::{Sighting, Spotter},
    cluster::{Cluster, Error, Whole},
};

#[derive(PartialEq)]
pub enum Endpoints {
    Absent,
    /// Kubernetes derives them from the selector, and will do so for the copy.
    Derived,
    /// Someone wrote an Endpoints object, and the API server deletes that with the Service.
    Written,
}

fn is_service(key: &Key) -> bool {
    key.kind.is("", "Service")
}

impl Endpoints {
    pub async fn of(cluster: &Cluster, held: &Sighting) -> Result<Self, Error> {
        if !is_service(&held.key) {
            return Ok(Self::Absent);
        }
        let service = cluster.fetch(&Whole::<Service>::new(held.resource, None), &held.key).await?;
        if service.and_then(|it| it.spec).is_some_and(selects_pods) {
            return Ok(Self::Derived);
        }
        let resource = Resource::new(Kind::new("", "Endpoints"), "v1", "endpoints", true);
        let key = Key::new(resource.kind, &held.key.namespace, &held.key.name);
        Ok(cluster.fetch(&Spotter::of(resource), &key).await?.map_or(Self::Absent, |_| Self::Written))
    }

    /// Whether a controller will make this dependent again for the copy.
    pub fn include(&self, dependent: &Key, owner: &OwnerReference) -> bool {
        *self == Self::Derived
            && dependent.kind.is("discovery.k8s.io", "EndpointSlice")
            && owner.controller == Some(true)
    }
}

fn selects_pods(spec: ServiceSpec) -> bool {
    spec.type_.as_deref() != Some("ExternalName") && spec.selector.is_some_and(|it| !it.is_empty())
}

/// A dry run finds the original's node ports taken, although they are free once that has gone.
/// Only where the copy is like the original is it known that the rest of the spec allows them.
pub fn forget_node_ports(key: &Key, original: &Value, copy: &mut Value) {
    let old = &original["spec"];
    let Some(new) = copy.get_mut("spec").filter(|new| is_service(key) && new["type"] == old["type"]) else {
        return;
    };
    if ["healthCheckNodePort", "externalTrafficPolicy"].iter().all(|field| new[field] == old[field]) {
        new.get_mut("healthCheckNodePort").map(Value::take);
    }
    let mut taken: Vec<_> = old["ports"].as_array().into_iter().flatten().map(|it| &it["nodePort"]).collect();
    let ports = new.get_mut("ports").and_then(Value::as_array_mut).into_iter().flatten();
    for port in ports.filter_map(|port| port.get_mut("nodePort")) {
        if let Some(position) = taken.iter().position(|it| *it == port) {
            taken.swap_remove(position);
            port.take();
        }
    }
}
