//! A webhook that hangs and is then ignored keeps each write waiting inside the API server.

use std::{
    io,
    net::{TcpListener, TcpStream},
};

use crate::support::*;

const SLOWED: &str = "request.dryRun || request.userInfo.username == 'refguard' && (object == null \
    || object.metadata.?finalizers.orValue([]) != oldObject.metadata.?finalizers.orValue([]))";

/// It never answers, so when the operator deletes a Secret or changes its finalizers,
/// that lasts for the webhook's whole timeout.
struct SilentWebhook(TcpListener);

impl SilentWebhook {
    fn install(world: &World) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        listener.set_nonblocking(true).unwrap();
        let hook = json!({
            "name": "silent.test.example", "admissionReviewVersions": ["v1"], "sideEffects": "None",
            "failurePolicy": "Ignore", "timeoutSeconds": 10,
            "clientConfig": {"url": format!("https://{}", listener.local_addr().unwrap())},
            "matchConditions": [{"name": "slowed", "expression": SLOWED}],
            "rules": [{"operations": ["UPDATE", "DELETE"], "apiGroups": [""], "apiVersions": ["v1"], "resources": ["secrets"]}],
        });
        let kind = Kind("admissionregistration.k8s.io/v1", "ValidatingWebhookConfiguration");
        world.apply(&kind.named("silent").with(json!({"webhooks": [hook]})));
        let probe = world.secret("default", "probe");
        wait("the webhook is in force", || {
            let path = format!("{}?dryRun=All&timeout=1s", probe.path());
            world.api.request("PUT", &path, Some(&world.get(&probe))).ok();
            Ok(listener.accept()?)
        });
        Self(listener)
    }

    fn next_call(&self) -> TcpStream {
        wait("the webhook is called", || Ok(self.0.accept()?.0))
    }
}

#[test]
fn a_write_outlasts_it() {
    let world = World::start();
    let _operator = world.operator(&[]);
    world.policy("pods", pods_hold_secrets());
    let secret = world.secret("default", "db");
    let _webhook = SilentWebhook::install(&world);
    world.pod("default", "web", &["db"]);
    world.protected(&secret);
}

#[test]
fn a_new_referrer_calls_off_a_release_even_if_it_wants_only_one_of_the_finalizers() {
    let world = World::start();
    world.manifest("admission");
    let (_operator, secret) = in_use(&world, merged(pods_hold_secrets(), json!({"onDelete": "Deny"})));
    world.policy("secrets", secrets_hold_secrets());
    let other = world.secret("default", "other");
    world.until(&secret, "has both finalizers", |it| finalizers(it).len() == 2);
    let watch = world.api.watch(SECRET, "default").unwrap();
    while_its_write_waits(&world, || world.label(&other, "uses", Some("db")));
    let first_change = watch.until(|it| it.object["metadata"]["name"] == "db").unwrap();
    assert_eq!(finalizers(&first_change.object), [IN_USE]);
}

#[test]
fn a_new_referrer_calls_off_the_end_of_a_hold_even_after_an_edit() {
    let world = without_watch_cache();
    let (_operator, secret) = in_use(&world, pods_hold_secrets());
    world.hold(&secret);
    world.marked_held(&secret);
    while_its_write_waits(&world, || {
        world.label(&secret, "edited", Some("yes"));
        world.barrier();
        world.pod("default", "second", &["db"]);
    });
    world.assert_held(&secret);
}

#[test]
fn the_end_of_a_hold_spares_an_object_that_has_taken_the_name() {
    let world = without_watch_cache();
    let (_operator, secret) = in_use(&world, pods_hold_secrets());
    world.hold(&secret);
    world.marked_held(&secret);
    while_its_write_waits(&world, || {
        world.set_finalizers(&secret, &[]);
        world.secret("default", "db");
    });
    assert!(world.exists(&secret));
}

#[test]
fn a_new_referrer_of_one_member_calls_off_the_release_of_a_cycle() {
    let world = World::start();
    let (_operator, secret) = in_use(&world, pods_hold_secrets());
    world.policy("secrets", secrets_hold_secrets());
    // It sorts first, so it is the member that is released.
    let opener = world.secret("default", "a");
    world.label(&opener, "uses", Some("db"));
    world.label(&secret, "uses", Some("a"));
    for member in [&secret, &opener] {
        world.hold(member);
        world.marked_held(member);
    }
    while_its_write_waits(&world, || drop(world.pod("default", "second", &["db"])));
    world.assert_held(&opener);
}

#[test]
fn a_new_referrer_calls_off_a_deletion() {
    let world = World::start();
    let (_operator, secret) = in_use(&world, sweeping("Never"));
    while_its_write_waits(&world, || drop(world.pod("default", "second", &["db"])));
    assert!(world.exists(&secret));
}

#[test]
fn deleting_the_policy_calls_off_a_deletion() {
    let world = World::start();
    let (_operator, secret) = in_use(&world, sweeping("Always"));
    world.protected(&secret);
    while_its_write_waits(&world, || world.delete(&POLICY.named("pods")));
    assert_eq!(world.get(&secret)["metadata"]["deletionTimestamp"], Value::Null);
}

/// With one, the API server itself would refuse a waiting write once its object has changed.
fn without_watch_cache() -> World {
    World::with(Options { api_server_flags: vec!["--watch-cache=false".to_owned()], ..Options::default() })
}

/// The Secret `db`, which the Pod `first` uses under this policy.
fn in_use(world: &World, spec: Value) -> (Operator, Key) {
    let operator = world.operator(&[]);
    // Leaks are deleted only while some reference resolves.
    let [secret, _] = [("first", "db"), ("bystander", "used")].map(|(pod, name)| {
        world.pod("default", pod, &[name]);
        world.apply(&SECRET.at("default", name).with(json!({"metadata": {"labels": {"swept": "yes"}}})))
    });
    world.policy("pods", spec);
    (operator, secret)
}

/// Deletes the Pod `first`, and calls `meanwhile` once the write that follows has reached the webhook.
fn while_its_write_waits(world: &World, meanwhile: impl FnOnce()) {
    // The first barrier is slow, and `meanwhile` has only the webhook's timeout.
    world.barrier();
    let webhook = SilentWebhook::install(world);
    world.delete(&POD.at("default", "first"));
    let mut call = webhook.next_call();
    meanwhile();
    // The API server hangs up at the timeout, and would then store the write.
    io::copy(&mut call, &mut io::sink()).ok();
    world.barrier();
}

fn sweeping(protect: &str) -> Value {
    let mut spec = merged(pods_hold_secrets(), json!({"protect": protect, "deleteUnreferencedAfter": "1s"}));
    spec["references"][0]["targets"][0]["selector"] = json!({"matchLabels": {"swept": "yes"}});
    spec
}

fn secrets_hold_secrets() -> Value {
    spec(SECRET, "metadata.labels.uses", SECRET)
}
