//! No release rests on the index alone. Each test leaves the index believing that a target is free.

use std::{thread, time::Duration};

use crate::support::*;

#[derive(Clone, Copy, Debug)]
enum Unseen {
    Created,
    Repointed,
    Recreated,
    InAnotherNamespace,
}

#[test]
fn a_referrer_that_a_frozen_or_lagging_watch_has_not_shown_still_holds() {
    let world = World::start();
    let (proxy, _operator) = world.proxied_operator();
    let lag = Fault::Lag(Duration::from_secs(8));
    // A crowded kind is fenced, and a sparse one listed.
    let cases = [
        (Fault::Freeze, Unseen::Created, false),
        (Fault::Freeze, Unseen::Repointed, false),
        (Fault::Freeze, Unseen::Recreated, true),
        (Fault::Freeze, Unseen::InAnotherNamespace, false),
        (lag, Unseen::Created, true),
    ];
    side_by_side(cases, |prefix, (fault, unseen, crowded)| {
        let pair = Pair::new(&world, prefix);
        if let Unseen::InAnotherNamespace = unseen {
            let mut spec = pair.spec();
            spec["references"][0]["crossNamespace"] = json!("Allow");
            world.policy(&pair.policy.name, spec);
        }
        let known = pair.user("known", &[]);
        let holder = pair.thing("holder", &["target", "witness"]);
        let [target, witness] = ["target", "witness"].map(|name| pair.thing(name, &[]));
        world.hold(&target);
        world.hold(&witness);
        if crowded {
            pair.crowd();
        }
        pair.sync_users();

        let behind = proxy.inject(On::watch(&pair.users.plural()), fault);
        let user = match unseen {
            Unseen::Created => pair.user("new", &["target"]),
            Unseen::Repointed => pair.user("known", &["target"]),
            Unseen::Recreated => {
                world.delete(&known);
                pair.user("known", &["target"])
            }
            Unseen::InAnotherNamespace => {
                world.put(&pair.users.at("kube-public", "far"), json!({"uses": "default/target"}))
            }
        };
        world.delete(&holder);
        world.gone(&witness);
        world.barrier();
        world.assert_held(&target);

        // The events that now arrive late must not undo what the confirmation found.
        drop(behind);
        pair.sync_users();
        world.assert_held(&target);
        world.delete(&user);
        world.gone(&target);
    });
}

#[test]
fn a_confirmation_expires_and_covers_only_the_version_that_came_before_it() {
    let world = World::start();
    let (proxy, _operator) = world.proxied_operator();
    side_by_side(["expired", "deleted meanwhile"], |prefix, case| {
        let pair = Pair::new(&world, prefix);
        let (users, things) = (pair.users.plural(), pair.things.plural());
        let holder = pair.thing("holder", &["target"]);
        let target = pair.thing("target", &[]);
        world.protected(&target);
        if case == "expired" {
            world.hold(&target);
            world.marked_held(&target);
        }

        let _blind = proxy.inject(On::watch(&users), Fault::Freeze);
        let slow_answer = proxy.inject(On::list(&users).times(1), Fault::Freeze);
        world.delete(&holder);
        slow_answer.struck(1).unwrap();
        pair.user("late", &["target"]);
        if case == "expired" {
            thread::sleep(Duration::from_millis(5100));
        } else {
            world.delete(&target);
            pair.thing("sync-user", &["sync"]);
            world.protected(&pair.thing("sync", &[]));
        }
        let writes = On::patch(&things).name("target").from_now();
        drop(slow_answer);
        world.barrier();
        assert!(world.exists(&target), "lost to {:?}", proxy.requests(&writes));
        world.assert_held(&target);
    });
}

#[test]
fn reads_that_always_outlast_a_confirmation_still_end_in_a_release() {
    let world = World::start();
    let (proxy, _operator) = world.proxied_operator();
    let pair = Pair::new(&world, "Slow");
    let (target, holder) = pair.held_by_thing("target");
    world.marked_held(&target);
    let slow = proxy.inject(On::list(&pair.users.plural()), Fault::Lag(Duration::from_millis(5100)));
    world.delete(&holder);
    world.gone(&target);
    assert!(slow.hits() >= 2, "the first confirmation had expired, and was used");
}

#[test]
fn a_write_that_was_overtaken_changes_nothing() {
    let world = World::start();
    let (proxy, _operator) = world.proxied_operator();
    let pair = Pair::new(&world, "Raced");
    let overtake = |name: &str, cause: &dyn Fn(), meanwhile: &dyn Fn()| {
        let in_flight = proxy.inject(On::patch(&pair.things.plural()).name(name).times(1), Fault::Hold);
        cause();
        in_flight.struck(1).unwrap();
        meanwhile();
        drop(in_flight);
        world.barrier();
    };
    let use_it = |name: &'static str| {
        let pair = &pair;
        move || drop(pair.user(name, &[name]))
    };

    let shared = pair.thing("shared", &[]);
    overtake("shared", &use_it("shared"), &|| world.set_finalizers(&shared, &[FOREIGN]));
    world.until(&shared, "has both finalizers", |object| finalizers(object) == [FOREIGN, IN_USE]);

    let deleted = pair.thing("deleted", &[]);
    overtake("deleted", &use_it("deleted"), &|| world.delete(&deleted));
    assert!(!world.exists(&deleted), "the write brought it back");

    let wanted = pair.thing("wanted", &[]);
    let first = pair.user("first", &["wanted"]);
    world.protected(&wanted);
    overtake("wanted", &|| world.delete(&first), &|| {
        use_it("wanted")();
        world.delete(&wanted);
    });
    world.assert_held(&wanted);

    let (replaced, user) = pair.held_by_user("replaced");
    world.marked_held(&replaced);
    overtake("replaced", &|| world.delete(&user), &|| {
        world.set_finalizers(&replaced, &[]);
        use_it("replaced")();
        world.apply(&replaced.with(json!({"metadata": {"finalizers": [IN_USE]}})));
        world.delete(&replaced);
    });
    world.assert_held(&replaced);
}

#[test]
fn a_watch_from_before_an_etcd_restore_is_not_trusted() {
    let world = World::start();
    let (proxy, _operator) = world.proxied_operator();
    let pair = Pair::new(&world, "Restored");
    pair.crowd();
    let (target, user) = pair.held_by_user("target");
    let holder = pair.thing("holder", &["target", "witness"]);
    let witness = pair.thing("witness", &[]);
    world.hold(&witness);
    let unmarked = pair.thing("unmarked", &[]);
    world.barrier();
    world.snapshot_etcd().unwrap();

    // The index forgets the user, at a version that the restored cluster will not reach again.
    world.delete(&user);
    pair.user("lost-in-the-restore", &["unmarked"]);
    for round in 0..300 {
        world.put(&pair.users.at("default", "bystander-0"), json!({"round": round}));
    }
    pair.sync_users();
    let stale = proxy.inject(On::watch(&pair.users.plural()).so_far(), Fault::Freeze);
    world.restore_etcd().unwrap();

    world.api.established(&pair.things.crd_key()).unwrap();
    world.delete(&holder);
    world.gone(&witness);
    world.barrier();
    world.assert_held(&target);
    drop(stale);
    pair.sync_users();
    world.unprotected(&unmarked);
    world.delete(&user);
    world.gone(&target);
}

#[test]
fn protecting_does_not_wait_for_the_reply_to_a_release() {
    let world = World::start();
    let (proxy, _operator) = world.proxied_operator();
    let pair = Pair::new(&world, "Unanswered");
    let (first, target) = (pair.user("first", &["target"]), pair.thing("target", &[]));
    world.protected(&target);
    world.barrier();
    let _reply = proxy.inject(On::patch(&pair.things.plural()).times(1), Fault::Freeze);
    world.delete(&first);
    world.unprotected(&target);
    pair.user("second", &["target"]);
    pair.sync_users();
    world.barrier();
    world.assert_protected(&target, true);
}
