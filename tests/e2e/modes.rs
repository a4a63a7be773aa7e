//! `mode: Audit`, and `protect: Always` and `Never`.

use std::{thread, time::Duration};

use crate::support::*;

fn pods(settings: Value) -> Value {
    merged(pods_hold_secrets(), settings)
}

#[test]
fn audit_reports_with_read_access_alone_and_keeps_nothing() {
    let world = World::start();
    let reading = [rule("", "pods secrets", "list watch"), World::barrier_rule()];
    world.restrict_operator(&reading);
    let (proxy, _operator) = world.proxied_operator();
    let audit = world.policy("audit", pods(json!({"mode": "Audit", "onDelete": "Deny"})));
    let secret = world.secret("default", "db");
    world.secret("default", "unused");
    world.pod("default", "web", &["db", "missing"]);
    world.counts(&audit, &[("referrers", 1), ("protected", 1), ("dangling", 1)]);
    world.barrier();
    assert_eq!(proxy.requests(&On::patch("secrets")).len(), 0);
    assert_eq!(items(&world.get(&audit)["status"]["guardedKinds"]).len(), 0);
    world.delete(&secret);
    assert!(!world.exists(&secret));
}

#[test]
fn audit_and_never_neither_hold_nor_pause_what_another_policy_releases() {
    let world = World::start();
    world.define(APP);
    let (proxy, _operator) = world.proxied_operator();
    world.policy("pods", pods_hold_secrets());
    let secret = world.secret("default", "db");
    world.put(&APP.at("default", "app"), json!({"uses": "db"}));
    let released_with_its_pod = || {
        world.secret("default", "db");
        let pod = world.pod("default", "web", &["db"]);
        world.hold(&secret);
        world.delete(&pod);
        world.gone(&secret);
    };
    let apps = |settings| world.policy("apps", merged(spec(APP, "spec.uses", SECRET), settings));

    for settings in [json!({"protect": "Never"}), json!({"mode": "Audit"})] {
        world.secret("default", "db");
        apps(json!({}));
        world.protected(&secret);
        apps(settings);
        world.unprotected(&secret);
        released_with_its_pod();
    }
    let _unreadable = proxy.inject(On::resource("apps"), Fault::Status(403));
    world.not_ready(&POLICY.named("apps"), "Forbidden");
    released_with_its_pod();
}

#[test]
fn always_protects_each_target_in_scope_and_lets_an_unreferenced_one_go() {
    let world = World::start();
    let _operator = world.operator(&[]);
    let mut spec = pods(json!({"protect": "Always"}));
    spec["references"][0]["targets"][0]["when"] = json!("object.metadata.name != 'outside'");
    let policy = world.policy("pods", spec);
    let [outside, idle, used, spare] =
        ["outside", "idle", "used", "spare"].map(|name| world.secret("default", name));
    [&idle, &used, &spare].iter().for_each(|secret| world.protected(secret));
    world.delete(&idle);
    world.gone(&idle);

    let pod = world.pod("default", "web", &["used"]);
    world.counts(&policy, &[("referrers", 1)]);
    world.delete(&pod);
    world.counts(&policy, &[("referrers", 0)]);
    world.barrier();
    world.assert_protected(&used, true);
    world.assert_protected(&outside, false);

    world.pod("default", "web", &["used"]);
    world.put(&policy, pods_hold_secrets());
    world.unprotected(&spare);
    world.barrier();
    world.assert_protected(&used, true);
}

/// Creates a Pod for each Secret, and deletes the Secret `delay` after the API server has answered.
fn race(world: &World, secrets: &[Key], delay: Duration) {
    for secret in secrets {
        let pod = POD.at(&secret.namespace, &secret.name).with(json!({"spec": pod_spec(&[&secret.name])}));
        world.api.create(&pod).unwrap();
        thread::sleep(delay);
        world.delete(secret);
    }
}

fn contestants(world: &World, namespace: &str) -> Vec<Key> {
    world.namespace(namespace);
    (0..1000).map(|number| world.secret(namespace, &format!("race-{number}"))).collect()
}

/// How many of its Secrets a namespace has lost, once the operator has had its turn to release them.
fn lost(world: &World, secrets: &[Key]) -> usize {
    world.barrier();
    secrets.len() - world.api.list(SECRET, &secrets[0].namespace).unwrap().len()
}

#[test]
fn always_loses_none_of_a_thousand_races_between_a_new_referrer_and_a_delete() {
    let world = World::start();
    let secrets = contestants(&world, "races");
    let (proxy, _operator) = world.proxied_operator();
    let policy = world.policy("pods", pods(json!({"protect": "Always"})));
    secrets.iter().for_each(|secret| world.protected(secret));

    let (prompt, late) = secrets.split_at(500);
    race(&world, prompt, Duration::ZERO);
    // Now the deletion always arrives before its Pod does, so only the confirmation can save the Secret.
    let lag = proxy.inject(On::watch("pods"), Fault::Freeze);
    race(&world, late, Duration::ZERO);
    assert_eq!(lost(&world, &secrets), 0);
    drop(lag);
    world.counts(&policy, &[("referrers", 1000), ("held", 1000)]);
    assert_eq!(lost(&world, &secrets), 0);
}

#[test]
#[ignore = "a measurement, of the binary named in REFGUARD_INSTALLED"]
fn what_while_referenced_loses_by_delay() {
    let binary = installed_binaries().remove(0);
    println!("| delay | lost of 1,000 |\n|---|---|");
    for delay in [0, 1, 2, 5, 10, 20, 50] {
        let world = World::with(Options { fsync: true, ..Options::default() });
        let secrets = contestants(&world, "races");
        let operator = Operator::spawn(&world, &binary, &world.kubeconfig_of("refguard"), &[]).unwrap();
        operator.ready().unwrap();
        world.policy("pods", pods_hold_secrets());
        race(&world, &secrets, Duration::from_millis(delay));
        println!("| {delay} ms | {} |", lost(&world, &secrets));
    }
}
