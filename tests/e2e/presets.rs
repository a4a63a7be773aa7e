//! Each preset on realistic objects, with only the rights that it ships.
//!
//! In `fixtures/PRESET.yaml`, the annotation `expect` says what the preset does to an object: `hold`, `deny`
//! or `free`. The others are referrers. A target comes before those that it refers to.

use crate::support::*;

fn has_the_least_role(world: &World, name: &str) {
    let least = world.cli(&["rbac", "-f", &shipped(&format!("config/policies/{name}.yaml"))]).ok().unwrap();
    assert_eq!(rights(&documents(&preset(name))[0]), rights(&documents(&least)[0]), "{name}");
}

fn check(world: &Installed, name: &str) {
    let installed = world.enable(&preset(name));
    let objects = documents(&read(&format!("tests/e2e/fixtures/{name}.yaml")));
    for object in &objects {
        let namespace = Key::of(object).namespace;
        if !namespace.is_empty() {
            world.namespace(&namespace);
        }
        let key = world.apply(object);
        if let Some(status) = object.get("status") {
            let path = format!("{}/status", key.path());
            world.api.request("PATCH", &path, Some(&json!({"status": status}))).unwrap();
        }
    }
    let expected = |fate: Value| -> Vec<Key> {
        objects
            .iter()
            .filter(|object| object["metadata"]["annotations"]["expect"] == fate)
            .map(Key::of)
            .collect()
    };
    let [held, denied, free, referrers] =
        [json!("hold"), json!("deny"), json!("free"), Value::Null].map(expected);
    assert!(!held.is_empty() && !free.is_empty());

    held.iter().for_each(|key| world.protected(key));
    for key in &denied {
        world.refused(key);
    }
    held.iter().for_each(|key| world.hold(key));
    world.barrier();
    held.iter().for_each(|key| world.assert_held(key));
    free.iter().for_each(|key| world.assert_protected(key, false));
    for policy in installed.iter().filter(|key| key.kind == POLICY.1) {
        world.condition(policy, "Degraded", "False", None);
    }

    for key in &referrers {
        world.api.delete_with(key, &json!({"propagationPolicy": "Background"})).unwrap();
    }
    for key in &denied {
        world.deletable(key);
        world.delete(key);
    }
    held.iter().chain(&denied).for_each(|key| world.gone(key));

    // So that the next preset cannot lean on this one's rights.
    installed.iter().for_each(|key| world.delete(key));
    installed.iter().for_each(|key| world.gone(key));
    wait_until("its rights are gone", || !world.may("list", "secrets"));
}

#[test]
fn presets_for_built_in_kinds_protect_and_release() {
    let world = Installed::start(&[
        "persistentvolume-protection-controller",
        "persistentvolumeclaim-protection-controller",
    ]);
    let _operator = world.operator();
    for name in ["ingress", "storage", "workloads"] {
        check(&world, name);
        has_the_least_role(&world, name);
    }
}

#[test]
fn presets_for_upstream_definitions_protect_and_release() {
    let Some(crds) = upstream("crds") else { return };
    let world = Installed::start(&[]);
    let _operator = world.operator();
    for name in ["gateway-api", "cert-manager", "flux", "knative-eventing"] {
        world.define_all(&crds.join(name));
        check(&world, name);
        has_the_least_role(&world, name);
    }
}
