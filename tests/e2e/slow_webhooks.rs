//! A webhook that hangs and is then ignored keeps each write waiting inside the API server.

use std::{
    io,
    net::{TcpListener, TcpStream},
};

use crate::support::*;

const SLOWED: &str = "request.dryRun || object == null \
    || object.metadata.?finalizers.orValue([]) != oldObject.metadata.?finalizers.orValue([])";

/// It never answers, so deleting a Secret or changing its finalizers lasts for the webhook's whole timeout.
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
fn a_new_referrer_calls_off_a_release_or_a_deletion_that_waits_for_it() {
    side_by_side(["live", "held and edited", "in a cycle", "leaked"], |_, case| {
        // With a watch cache, the API server itself would refuse the write after an edit.
        let api_server_flags = vec![format!("--watch-cache={}", case != "held and edited")];
        let world = World::with(Options { api_server_flags, ..Options::default() });
        let _operator = world.operator(&[]);
        let first = world.pod("default", "first", &["db"]);
        let secret = world.secret("default", "db");
        let mut targets = vec![secret.clone()];
        if case == "leaked" {
            sweep(&world, &secret);
        } else {
            world.policy("pods", pods_hold_secrets());
            world.protected(&secret);
        }
        if case == "in a cycle" {
            targets.push(close_a_cycle(&world, &secret));
        }
        for target in targets.iter().filter(|_| !["live", "leaked"].contains(&case)) {
            world.hold(target);
            world.marked_held(target);
        }
        let webhook = SilentWebhook::install(&world);

        world.delete(&first);
        let mut call = webhook.next_call();
        if case == "held and edited" {
            world.label(&secret, "edited", Some("yes"));
            world.barrier();
        }
        world.pod("default", "second", &["db"]);
        // The API server hangs up at the webhook's timeout, and would then store the write.
        io::copy(&mut call, &mut io::sink()).ok();
        world.barrier();
        for target in &targets {
            world.assert_protected(target, case != "leaked");
        }
    });
}

fn sweep(world: &World, secret: &Key) {
    // Leaks are deleted only while some reference resolves.
    world.pod("default", "bystander", &["used"]);
    for target in [secret, &world.secret("default", "used")] {
        world.label(target, "swept", Some("yes"));
    }
    let mut spec = merged(pods_hold_secrets(), json!({"protect": "Never", "deleteUnreferencedAfter": "1s"}));
    spec["references"][0]["targets"][0]["selector"] = json!({"matchLabels": {"swept": "yes"}});
    world.policy("pods", spec);
}

/// The new member sorts first, so it is the one that is released.
fn close_a_cycle(world: &World, secret: &Key) -> Key {
    world.policy("secrets", spec(SECRET, "metadata.labels.uses", SECRET));
    let other = world.secret("default", "a");
    world.label(&other, "uses", Some(&secret.name));
    world.label(secret, "uses", Some(&other.name));
    other
}
