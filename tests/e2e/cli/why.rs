//! `why` on each way of being stuck.

use super::*;

const STORE: Kind = Kind("test.example/v1", "Store");

/// Pods and Widgets use Secrets, and Apps and Widgets use Widgets.
fn world() -> (Operator, World) {
    let world = World::start();
    [APP, WIDGET, STORE].into_iter().for_each(|kind| world.define(kind));
    let operator = world.operator(&[]);
    world.policy("pods", pods_hold_secrets());
    world.policy("widgets", widgets());
    (operator, world)
}

fn widgets() -> Value {
    json!({
        "referrers": [APP.json(), WIDGET.json()],
        "references": [
            {"targets": [WIDGET.json()], "paths": ["spec.widget"]},
            {"targets": [SECRET.json()], "paths": ["spec.secret"]},
        ],
    })
}

#[test]
fn why_explains_a_wait_and_its_commands_end_it() {
    let (_operator, world) = world();
    let _collectors = world.collectors();
    let terminal = Terminal::new(world.sandbox());
    let put = |kind: Kind, name, spec| world.put(&kind.at("default", name), spec);

    let (db, pod) = held_secret(&world, "db");
    let pool = put(WIDGET, "pool", json!({"secret": "db"}));
    let shop = put(APP, "shop", json!({"widget": "pool"}));
    world.set_owner(&pod, &put(STORE, "main", json!({})));
    world.set_owner(&world.pod("default", "shop-1", &["db"]), &shop);
    let stopping = put(APP, "stopping", json!({"secret": "db"}));
    world.set_finalizers(&stopping, &[FOREIGN]);
    world.delete(&stopping);
    world.hold(&pool);
    terminal.run("why secret/db", 0);
    let data = terminal.data("why secrets db");
    let first = &data["referrers"][0];
    assert_eq!(first["object"], json!({"kind": "Pod", "namespace": "default", "name": "db"}));
    assert_eq!([&data["state"], &first["policy"]], ["Held", "pods"]);
    world.assert_held(&db);
    snapshot!("why_chain", terminal);

    let owner = put(WIDGET, "owner", json!({}));
    world.set_owner(&put(APP, "child", json!({"widget": "owner"})), &owner);
    world.hold(&owner);
    paste(&world, &terminal.run("why widget.test.example/owner", 0), "delete --cascade");
    world.gone(&owner);

    let ring =
        [("left", "right"), ("right", "left")].map(|(name, next)| put(WIDGET, name, json!({"widget": next})));
    world.protected(&ring[1]);
    world.hold(&ring[0]);
    paste(&world, &terminal.run("why widgets.v1.test.example/left", 0), "delete");
    ring.iter().for_each(|it| world.gone(it));
    snapshot!("why_deadlocks", terminal);

    world.namespace("doomed");
    let (token, slow) =
        (secret(&world, "doomed", "token"), world.put(&APP.at("doomed", "slow"), json!({"secret": "token"})));
    world.set_finalizers(&slow, &[FOREIGN]);
    world.protected(&token);
    world.delete(&NAMESPACE.named("doomed"));
    world.until(&NAMESPACE.named("doomed"), "is swept", |it| {
        condition(it, "NamespaceFinalizersRemaining")["status"] == "True"
    });
    world.marked_held(&token);
    terminal.run("why ns/doomed", 0);
    snapshot!("why_namespace", terminal);
}

#[test]
fn why_tells_nothing_from_not_known() {
    let (operator, world) = world();
    let terminal = Terminal::new(world.sandbox());
    let mut audit = spec(APP, "spec.config", CONFIG_MAP);
    audit["mode"] = json!("Audit");
    world.policy("trial", audit);
    world.apply(&CONFIG_MAP.at("default", "settings").bare());
    world.put(&APP.at("default", "web"), json!({"config": "settings"}));
    let skipped = secret(&world, "default", "skipped");
    world.patch(&skipped, &json!({"metadata": {"annotations": {"refguard.io/skip": "true"}}}));
    secret(&world, "default", "idle");
    let popular = secret(&world, "default", "popular");
    (10..22).for_each(|number| drop(world.pod("default", &format!("web-{number}"), &["popular"])));
    world.protected(&popular);
    for name in ["secret/popular", "secret/idle", "secret/skipped", "cm settings", "po/web-10"] {
        terminal.run(&format!("why {name}"), 0);
    }
    assert_eq!(items(&terminal.data("why secret/popular")["referrers"]).len(), 12);
    for name in ["app.test/web", "APPS.test.example web", "cm.v1./settings"] {
        assert_eq!(terminal.data(&format!("why {name}"))["state"], "Unprotected");
    }
    let elsewhere = world.pod(world.namespace("elsewhere"), "web", &["default/idle"]);
    world.counts(&POLICY.named("pods"), &[("ignored", 1)]);
    terminal.run("why secret/idle", 0);
    world.delete(&elsewhere);
    world.counts(&POLICY.named("pods"), &[("ignored", 0)]);
    terminal.run("why secret/absent", 1);
    terminal.run("why secrte/idle", 1);
    snapshot!("why_live", terminal);

    let (db, pod) = held_secret(&world, "db");
    let tenant = Terminal::of_tenant(
        &world,
        &[rule("", "secrets", "list"), rule("test.example", "apps widgets", "list")],
    );
    tenant.run("why secret/db", 1);
    tenant.run("why secret/idle", 1);
    tenant.run("list --held", 1);
    snapshot!("why_forbidden", tenant);

    let references = json!([{"targets": [CONFIG_MAP.json()], "expression": "object.spec.config"}]);
    world.policy("stores", json!({"referrers": [STORE.json()], "references": references}));
    let (settings, store) = (CONFIG_MAP.at("default", "settings"), STORE.at("default", "main"));
    world.put(&store, json!({"config": "settings"}));
    world.hold(&settings);
    world.put(&STORE.at("default", "broken"), json!({}));
    world.delete(&store);
    terminal.run("why cm/settings", 0);

    let ring = [("left", "right"), ("right", "left")]
        .map(|(name, next)| world.put(&WIDGET.at("default", name), json!({"widget": next})));
    ring.iter().for_each(|key| world.protected(key));
    let mut mistaken = widgets();
    mistaken["referrers"][0]["kind"] = json!("Ap");
    world.not_ready(&world.put(&POLICY.named("widgets"), mistaken), "KindNotFound");
    world.delete(&pod);
    terminal.run("why secret/db", 0);

    drop(operator);
    world.put(&POLICY.named("widgets"), widgets());
    terminal.run("why secret/db --context testbed", 0);
    ring.iter().for_each(|key| world.delete(key));
    terminal.run("why widget/right", 0);
    world.pod("default", "late", &["idle"]);
    terminal.run("why secret/idle", 0);
    let stray = world
        .apply(&SERVICE_ACCOUNT.at("default", "stray").with(json!({"metadata": {"finalizers": [IN_USE]}})));
    world.delete(&stray);
    terminal.run("why sa/stray", 0);
    world.assert_held(&db);
    snapshot!("why_not_released", terminal);
}
