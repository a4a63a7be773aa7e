//! A webhook that hangs and is then ignored keeps each write waiting inside the API server.

use std::{
    io,
    net::{TcpListener, TcpStream},
};

use crate::support::*;

/// It never answers, so each call for a Secret lasts for the webhook's whole timeout.
struct SilentWebhook(TcpListener);

impl SilentWebhook {
    fn install(world: &World) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        listener.set_nonblocking(true).unwrap();
        let hook = json!({
            "name": "silent.test.example", "admissionReviewVersions": ["v1"], "sideEffects": "None",
            "failurePolicy": "Ignore", "timeoutSeconds": 10,
            "clientConfig": {"url": format!("https://{}", listener.local_addr().unwrap())},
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
    let mut sweeping =
        merged(pods_hold_secrets(), json!({"protect": "Never", "deleteUnreferencedAfter": "1s"}));
    sweeping["references"][0]["targets"][0]["selector"] = json!({"matchLabels": {"swept": "yes"}});
    side_by_side([("release", pods_hold_secrets()), ("deletion", sweeping)], |_, (write, spec)| {
        let world = World::start();
        let _operator = world.operator(&[]);
        world.policy("pods", spec);
        let first = world.pod("default", "first", &["db"]);
        world.pod("default", "bystander", &["used"]);
        let [secret, used] = ["db", "used"].map(|name| world.secret("default", name));
        for target in [&secret, &used] {
            world.label(target, "swept", Some("yes"));
        }
        if write == "release" {
            world.protected(&used);
            world.hold(&secret);
            world.marked_held(&secret);
        }
        let webhook = SilentWebhook::install(&world);

        world.delete(&first);
        let mut call = webhook.next_call();
        world.pod("default", "second", &["db"]);
        // The API server hangs up at the webhook's timeout, and would then store the write.
        io::copy(&mut call, &mut io::sink()).ok();
        world.barrier();
        assert!(world.exists(&secret));
    });
}
