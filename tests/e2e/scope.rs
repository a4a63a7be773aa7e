//! Which targets a policy covers, as labels, annotations and installed kinds change.

use crate::support::*;

#[test]
fn selectors_follow_labels_but_never_complete_a_deletion() {
    let world = World::start();
    let _operator = world.operator(&[]);
    let mut spec = pods_hold_secrets();
    spec["namespaceSelector"] = json!({"matchLabels": {"guarded": "yes"}});
    let target = &mut spec["references"][0]["targets"][0];
    target["selector"] =
        json!({"matchExpressions": [{"key": "tier", "operator": "NotIn", "values": ["test"]}]});
    target["when"] = json!("!('scratch' in object.metadata.?annotations.orValue({}))");
    world.policy("pods", spec);

    let namespace = NAMESPACE.named(world.namespace("shop"));
    let secret = world.secret("shop", "db");
    let pod = world.pod("shop", "web", &["db"]);
    world.barrier();
    world.assert_protected(&secret, false);
    world.label(&namespace, "guarded", Some("yes"));
    world.protected(&secret);

    let exits = [
        (&namespace, "labels", "guarded", json!("no"), json!("yes")),
        (&secret, "labels", "tier", json!("test"), json!("production")),
        (&secret, "annotations", "scratch", json!(""), Value::Null),
    ];
    for (key, field, name, outside, inside) in &exits {
        world.patch(key, &json!({"metadata": {*field: {*name: outside}}}));
        world.unprotected(&secret);
        world.patch(key, &json!({"metadata": {*field: {*name: inside}}}));
        world.protected(&secret);
    }

    world.hold(&secret);
    for (key, field, name, outside, _) in &exits {
        world.patch(key, &json!({"metadata": {*field: {*name: outside}}}));
    }
    world.barrier();
    world.assert_held(&secret);
    world.delete(&pod);
    world.gone(&secret);
}

#[test]
fn cluster_scoped_targets_pass_any_namespace_selector_and_the_operators_namespace_none() {
    let world = World::start();
    world.define(APP);
    let _operator = world.operator(&[]);
    let mut roles = spec(APP, "spec.uses", CLUSTER_ROLE);
    roles["namespaceSelector"] = json!({"matchLabels": {"on": "no-namespace"}});
    world.policy("roles", roles);
    world.policy("secrets", merged(spec(APP, "spec.uses", SECRET), json!({"protect": "Always"})));

    let own = world.secret(OWN_NAMESPACE, "shared");
    world.put(&APP.at(OWN_NAMESPACE, "web"), json!({"uses": "shared"}));
    world.put(&APP.at("default", "web"), json!({"uses": "shared"}));
    world.protected(&world.apply(&CLUSTER_ROLE.named("shared").bare()));
    world.protected(&world.secret("default", "shared"));
    world.barrier();
    world.assert_protected(&own, false);
}

#[test]
fn optional_kinds_count_from_when_they_are_installed() {
    let world = World::start();
    let _operator = world.operator(&[]);
    let optional = |kind: Kind| kind.with(json!({"ifInstalled": true}));
    let references = json!([
        {"targets": [SECRET.json()], "paths": ["spec.volumes[*].secret.secretName"]},
        {"targets": [optional(WIDGET)], "paths": ["metadata.name"]},
    ]);
    let policy =
        world.policy("pods", json!({"referrers": [POD.json(), optional(APP)], "references": references}));
    let first = world.secret("default", "first");
    let pod = world.pod("default", "web", &["first"]);
    world.hold(&first);
    world.delete(&pod);
    world.gone(&first);

    world.define(APP);
    let second = world.secret("default", "second");
    world.put(&APP.at("default", "app"), pod_spec(&["second"]));
    world.hold(&second);
    world.define(WIDGET);
    let widget = world.put(&WIDGET.at("default", "app"), json!({}));
    world.protected(&widget);

    // Removing a kind deletes its objects, and waits for those that are held.
    world.delete(&WIDGET.crd_key());
    world.marked_held(&widget);
    world.delete(&APP.crd_key());
    world.gone(&second);
    world.gone(&WIDGET.crd_key());
    world.ready(&policy);
}
