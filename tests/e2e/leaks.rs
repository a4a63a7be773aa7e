//! `deleteUnreferencedAfter`, and each safeguard that keeps it from deleting what is still needed.

use std::time::{Duration, Instant};

use crate::support::*;

/// A policy that deletes labelled things which no user names, with kinds of its own.
struct Sweeper<'a> {
    world: &'a World,
    users: Kind,
    things: Kind,
    policy: Key,
}

impl<'a> Sweeper<'a> {
    /// Defines the kinds. The policy is not applied yet.
    fn new(world: &'a World, prefix: &str) -> Self {
        let [users, things] = Pair::define(world, prefix);
        Self { world, users, things, policy: POLICY.named(&prefix.to_lowercase()) }
    }

    fn spec(&self, after: &str) -> Value {
        let mut spec = spec(self.users, "spec.uses", self.things);
        spec["references"][0]["targets"][0]["selector"] = json!({"matchLabels": {"swept": "yes"}});
        merged(spec, json!({"protect": "Never", "deleteUnreferencedAfter": after}))
    }

    #[track_caller]
    fn apply(&self, spec: Value) {
        self.world.policy(&self.policy.name, spec);
    }

    fn thing(&self, namespace: &str, name: &str, metadata: Value) -> Key {
        let metadata = merged(json!({"labels": {"swept": "yes"}}), metadata);
        self.world.apply(&self.things.at(namespace, name).with(json!({"metadata": metadata})))
    }

    fn leak(&self, name: &str) -> Key {
        self.thing("default", name, json!({}))
    }

    fn user(&self, uses: &str) -> Key {
        self.world.put(&self.users.at("default", uses), json!({"uses": uses}))
    }

    /// A user with its thing, which shows the policy that its references resolve.
    fn used(&self, name: &str) -> (Key, Key) {
        (self.user(name), self.leak(name))
    }

    fn deletes(&self) -> On {
        On::resource(&self.things.plural()).verb("delete")
    }

    /// Asserts that these outlast a newer leak with a longer wait, under a policy of its own.
    #[track_caller]
    fn spares(&self, keys: &[&Key]) {
        let control = Sweeper::new(self.world, &format!("{}Control", self.users.1));
        control.apply(control.spec("3s"));
        self.world.gone(&control.leak(&unique("control")));
        for key in keys {
            assert!(!is_terminating(&self.world.get(key)), "{key} was deleted");
        }
    }
}

type Case = fn(&Sweeper, &Proxy);

/// Runs the cases side by side under one operator, each with a sweeper of its own.
fn under_one_operator(cases: &[(&str, Case)]) {
    let world = World::start();
    let (proxy, _operator) = world.proxied_operator();
    side_by_side(cases, |_, (name, case)| case(&Sweeper::new(&world, name), &proxy));
}

#[test]
fn only_what_is_in_scope_and_named_by_nothing_is_deleted() {
    under_one_operator(&[
        ("Scope", only_selected_and_unreferenced_targets_go),
        ("Selector", a_selector_is_required),
        ("Audit", audit_only_counts),
        ("Other", any_reference_of_any_policy_is_use),
        ("Typo", references_that_never_resolve_look_like_a_typo),
        ("Guarded", a_leak_that_is_also_protected_still_goes),
    ]);
}

#[test]
fn nothing_is_deleted_on_doubt() {
    under_one_operator(&[
        ("Optional", a_referrer_kind_that_is_not_installed_is_doubt),
        ("Removed", a_referrer_kind_that_was_removed_is_doubt),
        ("Unready", a_policy_that_is_not_ready_is_doubt),
        ("Unchecked", a_check_that_cannot_be_repeated_is_doubt),
        ("Neighbour", another_policys_unreadable_referrers_are_doubt),
        ("Lagging", a_referrer_that_the_watch_has_not_shown_is_use),
        ("Unconfirmed", a_failed_confirmation_is_doubt),
        ("Overtaken", a_target_that_changed_meanwhile_is_judged_again),
    ]);
}

fn only_selected_and_unreferenced_targets_go(sweeper: &Sweeper, _: &Proxy) {
    let world = sweeper.world;
    let (user, used) = sweeper.used("used");
    let kept = [
        sweeper.thing("default", "unselected", json!({"labels": {"swept": "no"}})),
        sweeper.thing("default", "skipped", json!({"annotations": {"refguard.io/skip": "true"}})),
        sweeper.leak("excepted"),
        sweeper.thing(world.namespace("elsewhere"), "leak", json!({})),
        sweeper.thing(OWN_NAMESPACE, "leak", json!({})),
    ];
    let mut spec = sweeper.spec("1s");
    spec["references"][0]["targets"][0]["when"] = json!("object.metadata.name != 'excepted'");
    let names = json!({"key": "kubernetes.io/metadata.name", "operator": "NotIn", "values": ["elsewhere"]});
    spec["namespaceSelector"] = json!({"matchExpressions": [names]});
    sweeper.apply(spec);

    let leak = sweeper.leak("leak");
    world.gone(&leak);
    assert_mentions(&world.event(&leak, "DeletionScheduled"), &[&sweeper.policy.name, "1s"]);
    world.event(&leak, "Deleted");
    sweeper.spares(&kept.iter().chain([&used]).collect::<Vec<_>>());
    world.assert_protected(&used, false);
    world.delete(&user);
    world.gone(&used);
}

fn a_selector_is_required(sweeper: &Sweeper, _: &Proxy) {
    let selected = sweeper.spec("1s")["references"][0]["targets"][0].take();
    for selector in [Value::Null, json!({}), json!({"matchLabels": {}, "matchExpressions": []})] {
        let mut spec = sweeper.spec("1s");
        spec["references"][0]["targets"] = json!([selected, SECRET.with(json!({"selector": selector}))]);
        let refusal = sweeper.world.api.create(&sweeper.policy.with(json!({"spec": spec}))).unwrap_err();
        assert_mentions(&format!("{refusal:#}"), &["needs a non-empty selector"]);
    }
}

fn audit_only_counts(sweeper: &Sweeper, _: &Proxy) {
    sweeper.apply(merged(sweeper.spec("1s"), json!({"mode": "Audit"})));
    let leak = sweeper.leak("leak");
    sweeper.world.counts(&sweeper.policy, &[("unreferenced", 1)]);
    sweeper.spares(&[&leak]);
    sweeper.apply(sweeper.spec("1s"));
    sweeper.world.gone(&leak);
}

fn any_reference_of_any_policy_is_use(sweeper: &Sweeper, _: &Proxy) {
    let world = sweeper.world;
    world.define(APP);
    let other =
        world.policy("others", merged(spec(APP, "spec.uses", sweeper.things), json!({"protect": "Never"})));
    let apps = [
        world.put(&APP.at("default", "near"), json!({"uses": "near"})),
        world.put(&APP.at(world.namespace("far"), "far"), json!({"uses": "default/far"})),
    ];
    let [near, far] = ["near", "far"].map(|name| sweeper.leak(name));
    world.counts(&other, &[("ignored", 1)]);
    sweeper.apply(sweeper.spec("1s"));
    sweeper.spares(&[&near, &far]);
    apps.iter().for_each(|app| world.delete(app));
    world.gone(&near);
    world.gone(&far);
}

fn references_that_never_resolve_look_like_a_typo(sweeper: &Sweeper, _: &Proxy) {
    let world = sweeper.world;
    let (_, used) = sweeper.used("used");
    let leak = sweeper.leak("leak");
    // One names what does not exist, and the other names nothing at all.
    for typo in ["object.spec.uses + 'x'", "object.spec.?usez"] {
        let mut spec = sweeper.spec("1s");
        spec["references"][0]["paths"] = json!([]);
        spec["references"][0]["expression"] = json!(typo);
        sweeper.apply(spec);
        world.degraded(&sweeper.policy);
        sweeper.spares(&[&used, &leak]);
    }
    sweeper.apply(sweeper.spec("1s"));
    world.gone(&leak);
    world.condition(&sweeper.policy, "Degraded", "False", None);
    assert!(world.exists(&used));
}

fn a_leak_that_is_also_protected_still_goes(sweeper: &Sweeper, _: &Proxy) {
    sweeper.apply(merged(sweeper.spec("1s"), json!({"protect": "Always"})));
    let (user, used) = sweeper.used("used");
    sweeper.world.protected(&used);
    sweeper.world.delete(&user);
    sweeper.world.gone(&used);
}

fn a_referrer_kind_that_is_not_installed_is_doubt(sweeper: &Sweeper, _: &Proxy) {
    let extra = Kind(sweeper.users.0, "Extra");
    let mut spec = sweeper.spec("1s");
    spec["referrers"] = json!([sweeper.users.json(), extra.with(json!({"ifInstalled": true}))]);
    sweeper.apply(spec);
    let leak = sweeper.leak("leak");
    sweeper.spares(&[&leak]);
    sweeper.world.define(extra);
    sweeper.world.gone(&leak);
}

/// Someone who removes a CRD in order to reinstall it has not asked for all that its objects used to go.
fn a_referrer_kind_that_was_removed_is_doubt(sweeper: &Sweeper, _: &Proxy) {
    let world = sweeper.world;
    sweeper.apply(sweeper.spec("1s"));
    world.delete(&sweeper.users.crd_key());
    world.gone(&sweeper.users.crd_key());
    let leak = sweeper.leak("leak");
    sweeper.spares(&[&leak]);
    world.define(sweeper.users);
    world.gone(&leak);
}

fn a_policy_that_is_not_ready_is_doubt(sweeper: &Sweeper, _: &Proxy) {
    let world = sweeper.world;
    // Everything else about it works, and it would hold a target as usual.
    world.put(
        &sweeper.policy,
        merged(sweeper.spec("1s"), json!({"protect": "WhileReferenced", "onDelete": "Deny"})),
    );
    world.not_ready(&sweeper.policy, "AdmissionMissing");
    let leak = sweeper.leak("leak");
    sweeper.spares(&[&leak]);
    sweeper.apply(sweeper.spec("1s"));
    world.gone(&leak);
}

fn a_check_that_cannot_be_repeated_is_doubt(sweeper: &Sweeper, proxy: &Proxy) {
    let (world, users) = (sweeper.world, sweeper.users.plural());
    sweeper.apply(sweeper.spec("1s"));
    let reviews =
        On::resource("selfsubjectaccessreviews").when(move |it| it.body.contains(&format!("\"{users}\"")));
    let failing = proxy.inject(reviews, Fault::Status(500));
    world.define(Kind(sweeper.users.0, "Newcomer"));
    world.not_ready(&sweeper.policy, "Unavailable");
    let leak = sweeper.leak("leak");
    sweeper.spares(&[&leak]);
    drop(failing);
    world.gone(&leak);
}

fn another_policys_unreadable_referrers_are_doubt(sweeper: &Sweeper, proxy: &Proxy) {
    let world = sweeper.world;
    world.define(APP);
    let other = world
        .policy("neighbours", merged(spec(APP, "spec.uses", sweeper.things), json!({"protect": "Never"})));
    let unreadable = proxy.inject(On::resource("apps"), Fault::Status(403));
    world.not_ready(&other, "Forbidden");
    sweeper.apply(sweeper.spec("1s"));
    let leak = sweeper.leak("leak");
    sweeper.spares(&[&leak]);
    drop(unreadable);
    world.gone(&leak);
}

fn a_referrer_that_the_watch_has_not_shown_is_use(sweeper: &Sweeper, proxy: &Proxy) {
    sweeper.apply(sweeper.spec("1s"));
    let frozen = proxy.inject(On::watch(&sweeper.users.plural()), Fault::Freeze);
    let (user, used) = sweeper.used("used");
    sweeper.spares(&[&used]);
    drop(frozen);
    sweeper.world.delete(&user);
    sweeper.world.gone(&used);
}

fn a_failed_confirmation_is_doubt(sweeper: &Sweeper, proxy: &Proxy) {
    sweeper.apply(sweeper.spec("1s"));
    let failing = proxy.inject(On::list(&sweeper.users.plural()), Fault::Status(500));
    let leak = sweeper.leak("leak");
    failing.struck(1).unwrap();
    sweeper.spares(&[&leak]);
    drop(failing);
    sweeper.world.gone(&leak);
}

fn a_target_that_changed_meanwhile_is_judged_again(sweeper: &Sweeper, proxy: &Proxy) {
    sweeper.apply(sweeper.spec("1s"));
    let in_flight = proxy.inject(sweeper.deletes(), Fault::Hold);
    let leak = sweeper.leak("leak");
    in_flight.struck(1).unwrap();
    sweeper.world.label(&leak, "swept", Some("no"));
    drop(in_flight);
    sweeper.spares(&[&leak]);
}

#[test]
fn the_wait_is_announced_and_restarts_with_the_spec_a_referrer_or_the_process() {
    const WAIT: Duration = Duration::from_secs(3);
    let world = World::start();
    let sweeper = Sweeper::new(&world, "Timed");
    let (proxy, operator) = world.proxied_operator();
    let waits_in_full = |leak: &Key, since: Instant| {
        world.gone(leak);
        assert!(since.elapsed() >= WAIT, "{leak} went after {:?}", since.elapsed());
    };
    // A leak whose wait is over, and which is there only because its deletion fails.
    let overdue = |name| {
        let failing = proxy.inject(sweeper.deletes(), Fault::Status(500));
        let leak = sweeper.leak(name);
        failing.struck(1).unwrap();
        (leak, failing)
    };

    sweeper.apply(sweeper.spec("1h"));
    let leak = sweeper.leak("edited");
    assert_mentions(&world.event(&leak, "DeletionScheduled"), &["1h"]);
    sweeper.spares(&[&leak]);
    let edited = Instant::now();
    sweeper.apply(sweeper.spec("3s"));
    waits_in_full(&leak, edited);

    let (leak, failing) = overdue("used-again");
    let user = sweeper.user("used-again");
    world.counts(&sweeper.policy, &[("referrers", 1), ("unreferenced", 0)]);
    drop(failing);
    let unused = Instant::now();
    world.delete(&user);
    waits_in_full(&leak, unused);

    let (leak, _failing) = overdue("restarted");
    drop(operator);
    let restarted = Instant::now();
    let _operator = world.operator(&[]);
    waits_in_full(&leak, restarted);
}
