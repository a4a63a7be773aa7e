//! A referrer counts until it is gone, and only true deadlocks are broken.

use crate::support::*;

/// Protected things, each of which uses the next. The last uses the first if `closed`.
fn linked(world: &World, pair: &Pair, prefix: &str, length: usize, closed: bool) -> Vec<Key> {
    let name = |link| format!("{prefix}-{}", if closed { link % length } else { link });
    let links: Vec<_> = (0..length).map(|link| pair.thing(&name(link), &[&name(link + 1)])).collect();
    links[1..].iter().for_each(|link| world.protected(link));
    if closed && length > 1 {
        world.protected(&links[0]);
    }
    links
}

#[test]
fn a_namespace_teardown_leaves_the_secret_until_its_slow_referrer_is_done() {
    let world = World::start();
    world.define(APP);
    let (_operator, _collectors) = (world.operator(&[]), world.collectors());
    world.policy("apps", spec(APP, "spec.secret", SECRET));
    let namespace = NAMESPACE.named(world.namespace("doomed"));
    let [needed, spare] = ["needed", "spare"].map(|name| world.secret("doomed", name));
    let app = world.put(&APP.at("doomed", "app"), json!({"secret": "needed"}));
    world.set_finalizers(&app, &[FOREIGN]);
    world.protected(&needed);

    world.delete(&namespace);
    world.gone(&spare);
    world.until(&app, "is Terminating", is_terminating);
    world.marked_held(&needed);
    world.barrier();
    world.assert_held(&needed);

    world.set_finalizers(&app, &[]);
    world.gone(&needed);
    world.gone(&namespace);
}

#[test]
fn owners_and_dependents_that_refer_to_each_other_go_only_in_a_foreground_deletion() {
    let world = World::start();
    let _operator = world.operator(&[]);
    let pair = Pair::new(&world, "Owned");
    let _collectors = world.collectors();
    let foreground =
        |key| drop(world.api.delete_with(key, &json!({"propagationPolicy": "Foreground"})).unwrap());

    // The collector keeps the owner for its dependent, which we keep for the owner.
    let (owner, dependent) = (pair.user("owner", &["dependent"]), pair.thing("dependent", &[]));
    world.set_owner(&dependent, &owner);
    world.set_finalizers(&owner, &[FOREIGN]);
    world.protected(&dependent);
    foreground(&owner);
    world.marked_held(&dependent);
    world.set_finalizers(&owner, &["foregroundDeletion"]);
    world.gone(&dependent);
    world.gone(&owner);

    let (parent, child) = pair.held_by_user("parent");
    world.set_owner(&child, &parent);
    world.marked_held(&parent);
    assert!(!is_terminating(&world.get(&child)));
    foreground(&parent);
    world.gone(&child);
    world.gone(&parent);
}

#[test]
fn a_pod_holds_its_secret_through_its_grace_period() {
    let world = World::start();
    let _operator = world.operator(&[]);
    world.policy("pods", pods_hold_secrets());
    for policy in ["Background", "Foreground"] {
        let secret = world.secret("default", "db");
        let pod =
            world.put(&POD.at("default", "web"), merged(pod_spec(&["db"]), json!({"nodeName": "node"})));
        world.hold(&secret);
        world
            .api
            .delete_with(&pod, &json!({"gracePeriodSeconds": 600, "propagationPolicy": policy}))
            .unwrap();
        world.barrier();
        world.assert_held(&secret);
        world.set_finalizers(&pod, &[]);
        world.delete(&pod);
        world.gone(&secret);
    }
}

#[test]
fn a_cycle_goes_once_all_of_it_is_deleted_and_nothing_else_keeps_it() {
    let world = World::start();
    let (proxy, _operator) = world.proxied_operator();
    let pair = Pair::new(&world, "Cyclic");
    let stays = |members: &[Key]| {
        world.barrier();
        members.iter().for_each(|member| world.assert_held(member));
    };
    side_by_side([1, 2, 50], |_, length| {
        let cycle = linked(&world, &pair, &format!("plain{length}"), length, true);
        cycle[1..].iter().for_each(|member| world.delete(member));
        stays(&cycle[1..]);
        world.delete(&cycle[0]);
        cycle.iter().for_each(|member| world.gone(member));

        let cycle = linked(&world, &pair, &format!("used{length}"), length, true);
        let outsider = pair.user(&cycle[0].name, &[&cycle[0].name]);
        pair.sync_users();
        cycle.iter().for_each(|member| world.hold(member));
        stays(&cycle);
        world.delete(&outsider);
        cycle.iter().for_each(|member| world.gone(member));
    });

    let cycle = linked(&world, &pair, "busy", 3, true);
    world.set_finalizers(&cycle[0], &[IN_USE, FOREIGN]);
    cycle.iter().for_each(|member| world.delete(member));
    stays(&cycle);

    // An outsider that only a confirmation can find keeps the whole cycle, not just the member it names.
    let blind = proxy.inject(On::watch(&pair.users.plural()), Fault::Freeze);
    let outsider = pair.user("unseen", &["busy-1"]);
    world.set_finalizers(&cycle[0], &[IN_USE]);
    stays(&cycle);
    drop(blind);
    world.delete(&outsider);
    cycle.iter().for_each(|member| world.gone(member));
}

#[test]
fn a_chain_of_a_thousand_drains_in_order() {
    let world = World::start();
    let _operator = world.operator(&[]);
    let pair = Pair::new(&world, "Chained");
    let chain = linked(&world, &pair, "link", 1000, false);
    let watch = world.api.watch(pair.things, "default").unwrap();
    chain.iter().rev().for_each(|link| world.delete(link));
    for link in &chain {
        assert_eq!(&Key::of(&watch.until(|event| event.change == "DELETED").unwrap().object), link);
    }
}
