//! However a policy changes or goes, no finalizer is stranded and no deletion completes by accident.

use crate::support::*;

fn guarded_kinds(world: &World, policy: &Key, expected: &[&str]) {
    world.until(policy, &format!("guards {expected:?}"), |policy| {
        items(&policy["status"]["guardedKinds"]) == expected
    });
}

#[test]
fn an_edit_or_a_deletion_sweeps_what_only_that_policy_protected_even_after_downtime() {
    let world = World::start();
    world.define(APP);
    let mut operator = world.operator(&[]);
    world.policy("pods", pods_hold_secrets());
    let [only, shared] = ["only", "shared"].map(|name| world.secret("default", name));
    let config = world.apply(&CONFIG_MAP.at("default", "only").bare());
    world.put(&APP.at("default", "app"), json!({"uses": ["only", "shared"]}));
    world.pod("default", "web", &["shared"]);
    world.protected(&shared);

    for while_down in [false, true] {
        let mut change = |change: &dyn Fn()| {
            if while_down {
                operator.kill();
            }
            change();
            if while_down {
                operator = world.operator(&[]);
            }
        };
        let policy = world.policy("apps", spec(APP, "spec.uses", CONFIG_MAP));
        world.protected(&config);
        change(&|| drop(world.put(&policy, spec(APP, "spec.uses", SECRET))));
        guarded_kinds(&world, &policy, &["Secret"]);
        world.assert_protected(&config, false);
        world.protected(&only);

        change(&|| world.delete(&policy));
        world.gone(&policy);
        world.assert_protected(&only, false);
        world.assert_protected(&shared, true);
    }
}

#[test]
fn a_deleted_policy_keeps_a_held_target_until_its_referrer_is_gone() {
    let world = World::start();
    let operator = world.operator(&[]);
    let pair = Pair::new(&world, "Drained");
    let (held, user) = pair.held_by_user("held");
    let live = pair.thing("live", &[]);
    pair.user("other", &["live"]);
    world.protected(&live);

    world.delete(&pair.policy);
    world.unprotected(&live);
    world.until(&pair.policy, "says what it waits for", |policy| {
        let conditions = policy["status"]["conditions"].to_string();
        conditions.contains("held") && conditions.contains("refguard release")
    });
    drop(operator);
    let _operator = world.operator(&[]);
    world.barrier();
    world.assert_held(&held);

    world.delete(&user);
    world.gone(&held);
    world.gone(&pair.policy);
}

#[test]
fn a_kind_is_recorded_before_its_first_finalizer_and_until_its_last() {
    let world = World::start();
    let (proxy, _operator) = world.proxied_operator();
    world.barrier();
    let secret = world.secret("default", "db");
    world.pod("default", "web", &["db"]);

    let policy = POLICY.named("pods");
    let records = ["referencepolicies", "referencepolicies/status"];
    for record in records {
        let unrecorded = proxy.inject(On::patch(record).name("pods"), Fault::Status(500));
        world.put(&policy, pods_hold_secrets());
        unrecorded.struck(2).unwrap();
        world.barrier();
        world.assert_protected(&secret, false);
        drop(unrecorded);
        world.protected(&secret);

        let unswept = proxy.inject(On::patch("secrets"), Fault::Status(500));
        world.delete(&policy);
        unswept.struck(2).unwrap();
        world.barrier();
        assert_eq!(world.get(&policy)["status"]["guardedKinds"], json!(["Secret"]));
        drop(unswept);
        world.gone(&policy);
        world.assert_protected(&secret, false);
    }
}

#[test]
fn stray_finalizers_come_off_copies_in_guarded_kinds_only() {
    let world = World::start();
    let copy = |kind: Kind, name| {
        let key = kind.at("default", name);
        world
            .api
            .create(&key.with(json!({"metadata": {"finalizers": [IN_USE, DENY_DELETE, FOREIGN]}})))
            .unwrap();
        key
    };
    let (restored, terminating, unguarded) =
        (copy(SECRET, "restored"), copy(SECRET, "terminating"), copy(CONFIG_MAP, "other"));
    world.delete(&terminating);
    let _operator = world.operator(&[]);
    world.policy("pods", pods_hold_secrets());
    for stray in [restored, terminating, copy(SECRET, "copied")] {
        world.until(&stray, "has only the other finalizer", |object| finalizers(object) == [FOREIGN]);
    }
    world.barrier();
    world.assert_protected(&unguarded, true);
}
