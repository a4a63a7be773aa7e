//! What a held object says about its wait.

use std::time::{Duration, Instant};

use crate::support::*;

#[test]
fn a_held_target_says_what_it_waits_for_without_naming_other_tenants() {
    let world = World::start();
    world.define(APP);
    let _operator = world.operator(&[]);
    let mut shared = spec(APP, "spec.uses", SECRET);
    shared["references"][0]["crossNamespace"] = json!("Allow");
    world.policy("apps", shared);
    let secret = world.secret("default", "db");
    let uses = |namespace, name| world.put(&APP.at(namespace, name), json!({"uses": "default/db"}));
    let [first, foreign] = [uses("default", "first"), uses(world.namespace("rival"), "takeover")];
    world.protected(&secret);
    world.set_finalizers(&secret, &[IN_USE, FOREIGN]);
    world.barrier();
    let live = world.get(&secret);
    assert_eq!((&live["metadata"]["labels"], held_by(&live)), (&Value::Null, ""));

    let deleted = Instant::now();
    world.delete(&secret);
    let marked = world.marked_held(&secret);
    // The wait is 2 s from a timestamp that is rounded down to the second.
    assert!(deleted.elapsed() >= Duration::from_secs(1), "it was labelled at once");
    assert_mentions(held_by(&marked), &["first", "1 ", "other namespace"]);

    let second = uses("default", "second");
    assert_mentions(&world.event(&secret, "ReferencedWhileTerminating"), &["second"]);
    world.delete(&first);
    let updated = world.until(&secret, "names its new referrer", |secret| {
        held_by(secret).contains("second") && !held_by(secret).contains("first")
    });
    world.event(&secret, "DeletionHeld");
    let events = world.events(&secret);
    assert!(
        events
            .iter()
            .all(|event| (event["type"] == "Warning") == (event["reason"] == "ReferencedWhileTerminating"))
    );
    let visible = json!([marked, updated, events]).to_string();
    assert!(!visible.contains("rival") && !visible.contains("takeover"), "{visible}");

    // The marks are for people. Taking one off releases nothing.
    world.label(&secret, HELD, None);
    world.barrier();
    world.assert_held(&secret);

    world.delete(&second);
    world.delete(&foreign);
    world.until(&secret, "has no mark of ours", |secret| {
        finalizers(secret) == [FOREIGN]
            && held_by(secret).is_empty()
            && secret["metadata"]["labels"][HELD].is_null()
    });
}

#[test]
fn the_annotation_stays_small_and_is_seldom_written_however_many_referrers_change() {
    let world = World::start();
    world.define(APP);
    let (proxy, _operator) = world.proxied_operator();
    world.policy("apps", spec(APP, "spec.uses", SECRET));
    let secret = world.secret("default", "db");
    let app = |number| APP.at("default", &format!("{}-{number:03}", "long".repeat(60)));
    let apps: Vec<_> = (0..200).map(|number| world.put(&app(number), json!({"uses": "db"}))).collect();
    world.hold(&secret);
    let size = held_by(&world.marked_held(&secret)).len();
    assert!((1..2000).contains(&size), "held-by has {size} bytes");

    let (writes, start) = (On::patch("secrets").from_now(), Instant::now());
    apps[..199].iter().for_each(|app| world.delete(app));
    world.until(&secret, "names the last referrer", |secret| held_by(secret).contains("-199"));
    let (writes, seconds) = (proxy.requests(&writes).len() as u64, start.elapsed().as_secs());
    assert!(writes <= seconds + 2, "{writes} writes in {seconds} s");
}
