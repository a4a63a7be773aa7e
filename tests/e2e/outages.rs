//! The cluster changes under the operator, or the operator dies.

use std::time::Duration;

use crate::support::*;

#[test]
fn changes_made_during_an_api_server_restart_are_picked_up() {
    let world = World::start();
    let operator = world.operator(&[]);
    let pair = Pair::new(&world, "Restarted");
    let (used, _) = pair.held_by_user("used");
    for unheard in [false, true] {
        let (unused, user) = pair.held_by_user("unused");
        if unheard {
            operator.signal(Signal::STOP).unwrap();
        }
        world.restart_api_server().unwrap();
        for kind in [pair.users, pair.things] {
            world.api.established(&kind.crd_key()).unwrap();
        }
        world.delete(&user);
        operator.signal(Signal::CONT).unwrap();
        world.gone(&unused);
        pair.sync_users();
        world.ready(&pair.policy);
        world.assert_held(&used);
    }
}

#[test]
fn withdrawn_rights_pause_releases_until_they_return() {
    let world = World::start();
    let rules =
        [rule("", "secrets", "list watch patch"), World::barrier_rule(), rule("", "pods", "list watch")];
    world.restrict_operator(&rules);
    let (proxy, operator) = world.proxied_operator();
    let policy = world.policy("pods", pods_hold_secrets());
    let [used, unused] = ["used", "unused"].map(|name| world.secret("default", name));
    let pods = ["used", "unused"].map(|name| world.pod("default", name, &[name]));
    world.hold(&used);
    world.hold(&unused);

    world.restrict_operator(&rules[..2]);
    world.delete(&pods[1]);
    // Rights are checked only when a watch opens, so end the open one early.
    let _ended = proxy.inject(On::watch("pods").so_far(), Fault::Cut);
    let paused = || {
        assert_mentions(&world.not_ready(&policy, "Forbidden"), &["`pods`"]);
        world.barrier();
        world.assert_held(&used);
        world.assert_held(&unused);
    };
    paused();
    drop(operator);
    let _operator = world.operator(&[]);
    paused();

    world.restrict_operator(&rules);
    world.gone(&unused);
    world.ready(&policy);
    world.assert_held(&used);
}

#[test]
fn a_failing_aggregated_api_is_not_an_absent_kind() {
    let world = World::start();
    let _operator = world.operator(&[]);
    let pair = Pair::new(&world, "Aggregated");
    let mut spec = pair.spec();
    let optional = Kind("aggregated.example/v1", "Gauge").with(json!({"ifInstalled": true}));
    spec["referrers"].as_array_mut().unwrap().push(optional);
    world.policy(&pair.policy.name, spec);
    let (target, user) = pair.held_by_user("target");

    let service = world.put(
        &Kind("apiregistration.k8s.io/v1", "APIService").named("v1.aggregated.example"),
        json!({
            "group": "aggregated.example", "version": "v1", "groupPriorityMinimum": 100, "versionPriority": 100,
            "service": {"namespace": "default", "name": "missing"},
        }),
    );
    assert_mentions(&world.not_ready(&pair.policy, "Unavailable"), &["Gauge"]);
    world.delete(&user);
    pair.sync_users();
    world.barrier();
    world.assert_held(&target);

    world.delete(&service);
    world.gone(&target);
    world.ready(&pair.policy);
}

#[test]
fn a_kind_that_is_not_served_still_has_its_objects() {
    let world = World::start();
    let operator = world.operator(&[]);
    let pair = Pair::new(&world, "Unserved");
    let (used, user) = pair.held_by_user("used");
    let (unused, holder) = pair.held_by_thing("unused");
    let mut crd = pair.users.crd("Namespaced", &free_form());
    crd["spec"]["versions"][0]["served"] = json!(false);
    world.apply(&crd);
    assert_mentions(&world.not_ready(&pair.policy, "Unavailable"), &[pair.users.1]);

    world.delete(&holder);
    world.barrier();
    drop(operator);
    let _operator = world.operator(&[]);
    world.barrier();
    world.assert_held(&used);
    world.assert_held(&unused);

    world.define(pair.users);
    world.gone(&unused);
    world.assert_held(&used);
    world.delete(&user);
    world.gone(&used);
}

#[test]
fn a_deleted_crd_holds_nothing_and_counts_again_once_it_is_back() {
    let world = World::start();
    let mut operator = world.operator(&[]);
    let pair = Pair::new(&world, "Reinstalled");
    for while_down in [false, true] {
        let (target, _) = pair.held_by_user("target");
        if while_down {
            operator.kill();
        }
        world.delete(&pair.users.crd_key());
        world.gone(&pair.users.crd_key());
        if while_down {
            operator = world.operator(&[]);
        }
        world.gone(&target);
        world.define(pair.users);
    }
    let (target, _) = pair.held_by_user("target");

    // An upgrade that drops the field is no mistake in the policy.
    let fields = |name: &str| json!({"type": "object", "properties": {name: {"type": "string"}}});
    world.define_crd(&APP.crd("Namespaced", &fields("secret")));
    let policy = world.policy("apps", spec(APP, "spec.secret", SECRET));
    world.define_crd(&APP.crd("Namespaced", &fields("credentials")));
    assert_mentions(&world.degraded(&policy), &["secret"]);
    world.ready(&policy);
    world.assert_held(&target);
}

#[test]
fn a_cold_start_releases_nothing_before_it_has_read_everything() {
    let world = World::start();
    let operator = world.operator(&[]);
    let pair = Pair::new(&world, "Cold");
    let (used, _) = pair.held_by_user("used");
    // Only a second policy knows that this one is in use.
    world.define(APP);
    world.policy("apps", spec(APP, "spec.uses", pair.things));
    world.put(&APP.at("default", "app"), json!({"uses": "elsewhere"}));
    let elsewhere = pair.thing("elsewhere", &[]);
    world.hold(&elsewhere);
    world.barrier();
    drop(operator);

    let second_policys_rights =
        On::resource("selfsubjectaccessreviews").when(|review| review.body.contains("\"apps\""));
    for slow in [On::list(&pair.users.plural()), On::list("apps"), second_policys_rights] {
        let proxy = world.proxy();
        let slow = proxy.inject(slow, Fault::Hold);
        let operator = world.spawn_operator(proxy.kubeconfig(), &[]);
        slow.struck(1).unwrap();
        assert_eq!(["/healthz", "/readyz"].map(|path| operator.get(path).unwrap().0), [200, 503]);
        world.barrier();
        drop(slow);
        operator.ready().unwrap();
        world.barrier();
        world.assert_held(&used);
        world.assert_held(&elsewhere);
    }
}

#[test]
fn being_killed_at_any_moment_costs_only_time() {
    let world = World::start();
    let first = world.operator(&[]);
    let pair = Pair::new(&world, "Killed");
    let (used, _) = pair.held_by_user("used");
    drop(first);
    let names: Vec<_> = (0..30).map(|number| format!("s{number}")).collect();
    let secrets: Vec<_> = names.iter().map(|name| world.secret("default", name)).collect();
    world.pod("default", "web", &names.iter().map(String::as_str).collect::<Vec<_>>());

    // Only writes outlast the process, so each life ends one write later than the last.
    let proxy = world.proxy();
    let (mut policies, mut left_half_done) = (Vec::new(), 0);
    for life in 0..24 {
        let adds = life % 2 == 0;
        let policy = POLICY.named(&format!("pods-{}", life / 2));
        if adds {
            policies.push(world.put(&policy, pods_hold_secrets()));
        } else {
            world.delete(&policy);
        }
        // The older rule passes so many writes. The next takes effect, and the operator never hears of it.
        let writes = || On::any().verb("patch");
        let _answered = proxy.inject(writes().times(life), Fault::Lag(Duration::ZERO));
        let unanswered = proxy.inject(writes(), Fault::Freeze);
        let operator = world.spawn_operator(proxy.kubeconfig(), &[]);
        wait_until("it has made that write, or has no more to make", || {
            let is_done = || match world.api.get(&policy).unwrap() {
                Some(policy) => adds && condition(&policy, "Ready")["status"] == "True",
                None => operator.get("/readyz").is_ok_and(|(code, _)| code == 200),
            };
            unanswered.hits() > 0 || is_done()
        });
        operator.kill();
        world.assert_held(&used);
        let protected = secrets.iter().filter(|secret| is_protected(&world.get(secret))).count();
        left_half_done += usize::from((1..secrets.len()).contains(&protected));
    }
    assert_ne!(left_half_done, 0, "no life ended in the middle of the work");

    let _operator = world.operator(&[]);
    policies.iter().for_each(|policy| world.gone(policy));
    secrets.iter().for_each(|secret| world.unprotected(secret));
    world.assert_held(&used);
}

#[test]
fn a_version_that_only_one_policy_has_lost_does_not_blind_another() {
    let world = World::start();
    let old = Kind("test.example/v1beta1", "Widget");
    let mut crd = WIDGET.crd("Namespaced", &free_form());
    let second = merged(crd["spec"]["versions"][0].clone(), json!({"name": "v1beta1", "storage": false}));
    crd["spec"]["versions"].as_array_mut().unwrap().push(second);
    world.define_crd(&crd);
    world.define(APP);
    let (proxy, _operator) = world.proxied_operator();
    let outdated = world.policy("a-outdated", spec(old, "spec.uses", SECRET));
    let healthy = world.policy("healthy", spec(APP, "spec.uses", WIDGET));

    crd["spec"]["versions"][1]["served"] = false.into();
    world.apply(&crd);
    assert_mentions(&world.not_ready(&outdated, "Unavailable"), &["does not serve"]);
    // The API server would keep the open watch for some seconds more.
    let _ended =
        proxy.inject(On::resource("widgets").when(|it| it.path.contains("v1beta1")), Fault::Status(404));
    let target = world.put(&WIDGET.at("default", "db"), json!({}));
    let user = world.put(&APP.at("default", "shop"), json!({"uses": "db"}));
    world.hold(&target);
    world.delete(&user);
    world.gone(&target);
    world.ready(&healthy);
}
