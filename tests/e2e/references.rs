//! What counts as a reference, and to which object.

use crate::support::*;

const PLATFORM: Kind = Kind("test.example/v1", "Platform");

/// Asserts that of `all`, exactly `expected` end up protected.
#[track_caller]
fn assert_only(world: &World, all: &[Key], expected: &[Key]) {
    for key in expected {
        world.protected(key);
    }
    world.barrier();
    for key in all {
        world.assert_protected(key, expected.contains(key));
    }
}

#[test]
fn each_form_of_reference_protects_its_target_and_no_other() {
    let world = World::start();
    world.define(APP);
    world.define(WIDGET);
    world.define_crd(&PLATFORM.crd("Cluster", &free_form()));
    let _operator = world.operator(&[]);
    let kinds = [SECRET, CONFIG_MAP, WIDGET, PLATFORM];
    let policy = json!({
        "referrers": [APP.json()],
        "references": [{"targets": kinds.map(Kind::json), "paths": ["spec.ref"]}],
    });
    let policy = world.policy("forms", policy);

    // `*` stands for the name, which each case has to itself in every kind.
    let forms = [
        (json!("*"), Some(SECRET)),
        (json!("default/*"), Some(SECRET)),
        (json!(["", "*"]), Some(SECRET)),
        (json!({"name": "*", "key": "password", "optional": true}), Some(SECRET)),
        (json!([{"name": "*", "namespace": "default"}]), Some(SECRET)),
        (json!({"name": "*", "namespace": ""}), Some(SECRET)),
        (json!({"name": "*", "kind": "ConfigMap"}), Some(CONFIG_MAP)),
        (json!({"name": "*", "kind": "ConfigMap", "group": ""}), Some(CONFIG_MAP)),
        (json!({"name": "*", "kind": "ConfigMap", "apiVersion": "v1"}), Some(CONFIG_MAP)),
        (json!({"name": "*", "kind": "Widget"}), Some(WIDGET)),
        (json!({"name": "*", "kind": "Widget", "group": "test.example"}), Some(WIDGET)),
        (json!({"name": "*", "kind": "Widget", "apiGroup": "test.example"}), Some(WIDGET)),
        (json!({"name": "*", "kind": "Widget", "apiVersion": "test.example/v7"}), Some(WIDGET)),
        (json!({"name": "*", "kind": "Platform"}), Some(PLATFORM)),
        (json!({"name": "*", "kind": "Platform", "namespace": "elsewhere"}), Some(PLATFORM)),
        (json!({"name": "*", "uid": "UID"}), Some(SECRET)),
        (json!({"name": "*", "uid": "00000000-0000-0000-0000-000000000000"}), None),
        (json!({"name": "*", "kind": "Widget", "group": ""}), None),
        (json!({"name": "*", "kind": "Secret", "apiGroup": "other.example"}), None),
        (json!({"name": "*", "kind": "Service"}), None),
        (json!({"name": ""}), None),
        (json!(""), None),
        (json!([]), None),
        (Value::Null, None),
    ];
    let (mut all, mut expected, mut referrers) = (Vec::new(), Vec::new(), Vec::new());
    for (number, (form, meant)) in forms.iter().enumerate() {
        let name = format!("form-{number}");
        let key = |kind: Kind| kind.at(if kind == PLATFORM { "" } else { "default" }, &name);
        all.extend(kinds.map(|kind| world.apply(&key(kind).bare())));
        expected.extend(meant.map(key));
        let uid = world.get(&key(SECRET))["metadata"]["uid"].to_string();
        let form: Value = form.to_string().replace('*', &name).replace("\"UID\"", &uid).parse().unwrap();
        referrers.push(world.put(&key(APP), json!({"ref": form})));
    }
    assert_only(&world, &all, &expected);
    world.counts(&policy, &[("protected", expected.len() as u64), ("held", 0), ("ignored", 0)]);
    world.condition(&policy, "Degraded", "False", None);
    let guarded = &world.get(&policy)["status"]["guardedKinds"];
    assert_eq!(items(guarded).len(), 4);
    assert_mentions(&guarded.to_string(), &["\"Secret\"", "\"Widget.test.example\""]);

    referrers.iter().for_each(|referrer| world.delete(referrer));
    expected.iter().for_each(|target| world.unprotected(target));
}

#[test]
fn paths_reach_lists_maps_filters_and_roots_in_any_spelling() {
    let world = World::start();
    world.define(APP);
    let _operator = world.operator(&[]);
    let paths = [
        "spec.plain",
        ".spec.dotted",
        "$.spec.rooted",
        "{.spec.braced}",
        "spec.rules[*].backends[*]",
        "spec.byZone.*",
        "spec.mounts[?@.type == 'secret'].source",
        "spec.ordered[0]",
        "spec.tree..secretName",
        "metadata.annotations['test.example/tls']",
        "status.active",
    ];
    world.policy(
        "paths",
        json!({"referrers": [APP.json()], "references": [{"targets": [SECRET.json()], "paths": paths}]}),
    );
    let referrers =
        [POD.with(json!({"root": "spec"})), DEPLOYMENT.with(json!({"root": "spec.template.spec"}))];
    world.policy(
        "roots",
        merged(spec(POD, "volumes[*].secret.secretName", SECRET), json!({"referrers": referrers})),
    );

    let app = world.apply(&APP.at("default", "app").with(json!({
        "metadata": {"annotations": {"test.example/tls": "annotated"}},
        "spec": {
            "plain": "plain", "dotted": "dotted", "rooted": "rooted", "braced": "braced",
            "rules": [{"backends": ["nested-1"]}, {}, {"backends": [{"name": "nested-2"}]}],
            "byZone": {"east": "mapped"},
            "mounts": [{"type": "secret", "source": "filtered"}, {"type": "disk", "source": "disk"}],
            "ordered": ["first", "second"],
            "tree": {"a": [{"b": {"secretName": "deep"}}]},
            "secretName": "outside",
        },
    })));
    world.patch(&app, &json!({"status": {"active": "reported"}}));
    world.pod("default", "pod", &["mounted"]);
    let template = json!({"metadata": {"labels": {"app": "a"}}, "spec": pod_spec(&["templated"])});
    world.put(
        &DEPLOYMENT.at("default", "web"),
        json!({"selector": {"matchLabels": {"app": "a"}}, "template": template}),
    );

    let secrets =
        |names: &str| names.split(' ').map(|name| world.secret("default", name)).collect::<Vec<_>>();
    let expected = secrets(
        "plain dotted rooted braced nested-1 nested-2 mapped filtered first deep annotated reported mounted templated",
    );
    assert_only(&world, &secrets("disk second outside"), &expected);
}

#[test]
fn a_reference_crosses_namespaces_only_where_the_policy_says_so() {
    let world = World::start();
    world.define(APP);
    world.define_crd(&PLATFORM.crd("Cluster", &free_form()));
    let _operator = world.operator(&[]);
    let (tenant, shared) = (world.namespace("tenant"), world.namespace("shared"));
    let reference = |path: &str, more| merged(json!({"targets": [SECRET.json()], "paths": [path]}), more);
    let references = [
        reference("spec.plain", json!({})),
        reference("spec.allowed", json!({"crossNamespace": "Allow"})),
        reference("spec.fixed", json!({"namespace": shared})),
    ];
    let policy = world
        .policy("namespaces", json!({"referrers": [APP.json(), PLATFORM.json()], "references": references}));
    let app = world.put(
        &APP.at(tenant, "private-name"),
        json!({
            "plain": ["own", "shared/packed", {"name": "split", "namespace": shared}],
            "allowed": ["shared/allowed", "refguard-system/operator"],
            "fixed": ["fixed", {"name": "overridden", "namespace": tenant}],
        }),
    );
    let platform = world.put(&PLATFORM.named("platform"), json!({"plain": "shared/global"}));

    let names = ["own", "packed", "split", "allowed", "fixed", "overridden", "global"];
    let mut all: Vec<_> =
        names.iter().flat_map(|name| [tenant, shared].map(|ns| world.secret(ns, name))).collect();
    all.push(world.secret("refguard-system", "operator"));
    let foreign = ["allowed", "fixed", "overridden", "global"].map(|name| SECRET.at(shared, name));
    assert_only(&world, &all, &[&foreign[..], &[SECRET.at(tenant, "own")]].concat());
    world.counts(&policy, &[("ignored", 2), ("protected", 5), ("referrers", 2)]);
    assert_mentions(&world.event(&policy, "ReferenceIgnored"), &["crossNamespace"]);

    foreign.iter().for_each(|secret| world.hold(secret));
    let told =
        world.event(&foreign[0], "DeletionHeld") + &world.marked_held(&foreign[0])["metadata"].to_string();
    assert!(!told.contains("private-name") && !told.contains(tenant), "another tenant is named: {told}");
    world.delete(&app);
    world.delete(&platform);
    foreign.iter().for_each(|secret| world.gone(secret));
}

#[test]
fn an_unreadable_referrer_degrades_the_policy_and_keeps_what_it_could_name() {
    let world = World::start();
    let operator = world.operator(&[]);
    let too_many: Vec<_> = (0..10_001).map(|number| format!("n{number}")).collect();
    // The value, and whether it puts in doubt more than the referrer's last known references.
    let values = [
        (json!(7), false),
        (json!([{"name": true}]), false),
        (json!("x".repeat(1025)), true),
        (json!(too_many), true),
    ];
    side_by_side(0..values.len(), |prefix, case| {
        let (value, widens) = &values[case];
        let pair = Pair::new(&world, prefix);
        let (kept, user) = pair.held_by_user("kept");
        let (neighbour, its_holder) = pair.held_by_thing("neighbour");
        world.put(&user, json!({"uses": value}));
        assert_mentions(&world.degraded(&pair.policy), &["kept-user"]);
        world.ready(&pair.policy);

        world.delete(&its_holder);
        let far = world.put(&pair.things.at("kube-public", "far"), json!({}));
        let far_user = world.put(&pair.users.at("kube-public", "far"), json!({"uses": "far"}));
        world.hold(&far);
        world.delete(&far_user);
        world.gone(&far);
        world.barrier();
        world.assert_held(&kept);
        if *widens {
            world.assert_held(&neighbour);
        } else {
            world.gone(&neighbour);
        }

        pair.user(&user.name, &[]);
        world.gone(&kept);
        world.gone(&neighbour);
        world.condition(&pair.policy, "Degraded", "False", None);
    });
    operator.running().unwrap();
}
