//! A target from its first referrer to its last, and what people are told on the way.

use std::time::{Duration, Instant};

use crate::support::*;

#[test]
fn protection_follows_referrers_and_targets_as_they_change() {
    let world = World::start();
    let _operator = world.operator(&[]);
    let pair = Pair::new(&world, "Plain");

    let user = pair.user("user", &["late"]);
    world.counts(&pair.policy, &[("referrers", 1), ("dangling", 1), ("protected", 0)]);
    let late = pair.thing("late", &[]);
    world.protected(&late);
    world.counts(&pair.policy, &[("dangling", 0), ("protected", 1)]);

    let other = pair.thing("other", &[]);
    pair.user("user", &["other"]);
    world.protected(&other);
    world.unprotected(&late);

    // A name used again belongs to a new object, on either side.
    world.delete(&user);
    pair.user("user", &["late"]);
    world.unprotected(&other);
    world.hold(&late);
    world.set_finalizers(&late, &[]);
    assert!(!world.exists(&late));
    world.protected(&pair.thing("late", &[]));

    world.set_finalizers(&late, &[]);
    world.protected(&late);

    let skip =
        |value: Value| world.patch(&late, &json!({"metadata": {"annotations": {"refguard.io/skip": value}}}));
    skip(json!("true"));
    world.unprotected(&late);
    skip(Value::Null);
    world.hold(&late);
    skip(json!("true"));
    world.gone(&late);
}

#[test]
fn a_target_under_two_policies_waits_for_both() {
    let world = World::start();
    world.define(APP);
    let (proxy, _operator) = world.proxied_operator();
    world.policy("pods", pods_hold_secrets());
    world.policy("pods-again", spec(POD, "spec.imagePullSecrets[*].name", SECRET));
    world.policy("apps", spec(APP, "spec.secret", SECRET));
    let secret = world.secret("default", "db");
    let pod = world.pod("default", "web", &["db"]);
    let app = world.put(&APP.at("default", "app"), json!({"secret": "db"}));
    world.hold(&secret);
    assert_eq!(finalizers(&world.get(&secret)), [IN_USE]);
    wait("policies share one watch for each kind", || {
        let open = ["pods", "secrets"].map(|resource| proxy.open_requests(&On::watch(resource)));
        (open == [1, 1]).then_some(()).context(format!("{open:?} are open"))
    });

    world.delete(&pod);
    world.barrier();
    world.assert_held(&secret);
    world.delete(&app);
    world.gone(&secret);
}

#[test]
fn only_a_deletion_that_waits_raises_events() {
    let world = World::start();
    let _operator = world.operator(&[]);
    let policy = world.policy("pods", pods_hold_secrets());
    let [routine, waiting] = ["routine", "waiting"].map(|name| world.secret("default", name));
    let pod = world.pod("default", "web", &["routine", "waiting"]);
    world.protected(&routine);

    world.hold(&waiting);
    assert_mentions(&world.event(&waiting, "DeletionHeld"), &["web"]);
    assert_mentions(held_by(&world.marked_held(&waiting)), &["web"]);
    world.counts(&policy, &[("referrers", 1), ("protected", 2), ("held", 1)]);

    world.delete(&pod);
    world.gone(&waiting);
    world.unprotected(&routine);
    world.event(&waiting, "Released");
    world.counts(&policy, &[("referrers", 0), ("protected", 0), ("held", 0)]);
    assert_eq!([&routine, &policy, &waiting].map(|key| world.events(key).len()), [0, 0, 2]);
}

#[test]
fn others_fields_and_finalizers_are_left_as_they_were() {
    let world = World::start();
    let _operator = world.operator(&[]);
    world.policy("pods", pods_hold_secrets());
    let secret = world.apply(&SECRET.at("default", "db").with(json!({
        "metadata": {"labels": {"team": "a"}, "annotations": {"note": "b"}, "finalizers": [FOREIGN]},
        "data": {"password": "c2VjcmV0"},
    })));
    let content = |key| {
        let mut object = world.get(key);
        for bookkeeping in
            ["resourceVersion", "managedFields", "deletionTimestamp", "deletionGracePeriodSeconds"]
        {
            object["metadata"].as_object_mut().unwrap().remove(bookkeeping);
        }
        object
    };
    let before = content(&secret);
    let pod = world.pod("default", "web", &["db"]);
    let pod_before = world.get(&pod);
    world.protected(&secret);
    assert_eq!(
        content(&secret),
        merged(before.clone(), json!({"metadata": {"finalizers": [FOREIGN, IN_USE]}}))
    );

    world.delete(&secret);
    world.marked_held(&secret);
    assert_eq!(world.get(&pod), pod_before);
    world.delete(&pod);
    wait("no mark of ours is left", || (content(&secret) == before).then_some(()).context(content(&secret)));
}

#[test]
fn a_fight_over_the_finalizer_slows_down_and_raises_a_warning() {
    let world = World::start();
    let operator = world.operator(&[]);
    let pair = Pair::new(&world, "Fought");
    let thing = pair.thing("thing", &[]);
    pair.user("user", &["thing"]);
    world.protected(&thing);
    let unprotected_for = [(); 5].map(|()| {
        let stripped = Instant::now();
        world.set_finalizers(&thing, &[]);
        world.protected(&thing);
        stripped.elapsed()
    });
    assert!(unprotected_for[4] >= Duration::from_secs(1), "there is no back-off: {unprotected_for:?}");
    world.event(&thing, "FinalizerFight");
    assert_eq!(world.events(&thing)[0]["type"], "Warning");
    metric(&operator, "refguard_finalizer_fights_total", |fights| fights >= 1.0);
}
