//! A large kind takes long to list, and a new policy has its referrer kinds listed again.

use crate::support::*;

/// A pair whose users take several pages. Lists are in order of name, so one named `z…` is on the last.
fn paged(world: &World) -> Pair<'_> {
    let pair = Pair::new(world, "Paged");
    for number in 0..300 {
        pair.user(&format!("bystander-{number}"), &[]);
    }
    pair
}

fn later_pages(pair: &Pair<'_>) -> On {
    On::list(&pair.users.plural()).when(|list| list.query.contains_key("continue"))
}

#[test]
fn protecting_goes_on_while_a_new_policy_has_a_kind_listed_again() {
    let world = World::start();
    let (proxy, _operator) = world.proxied_operator();
    let pair = paged(&world);
    let [before, amid, old, new] = ["before", "amid", "old", "new"].map(|name| pair.thing(name, &[]));
    let (deleted, its_user) = pair.held_by_user("z-deleted");
    pair.user("z-edited", &["old"]);
    world.protected(&old);

    let rest = proxy.inject(later_pages(&pair), Fault::Freeze);
    let first_page = proxy.inject(On::list(&pair.users.plural()), Fault::Hold);
    let audit = world.put(&POLICY.named("audit"), merged(pair.spec(), json!({"mode": "Audit"})));
    first_page.struck(1).unwrap();
    pair.user("z-before", &["before"]);
    world.protected(&before);

    drop(first_page);
    rest.struck(1).unwrap();
    world.delete(&its_user);
    pair.user("z-edited", &["new"]);
    pair.user("z-amid", &["amid"]);
    world.protected(&new);
    world.protected(&amid);
    world.barrier();
    world.assert_held(&deleted);
    world.assert_protected(&old, true);

    // The last page shows both users as they were, and must not bring that back.
    drop(rest);
    world.ready(&audit);
    world.gone(&deleted);
    world.unprotected(&old);
    world.counts(&audit, &[("referrers", 3), ("protected", 3)]);
}

#[test]
fn only_a_first_list_may_come_from_the_api_servers_cache() {
    let world = World::start();
    let (proxy, _operator) = world.proxied_operator();
    let pair = Pair::new(&world, "Cached");
    let users = pair.users.plural();
    let cached = || proxy.requests(&On::list(&users).when(|list| list.query.contains_key("resourceVersion")));
    pair.sync_users();
    assert_eq!(cached().len(), 1);

    proxy.inject(On::watch(&users).so_far(), Fault::Gone).struck(1).unwrap();
    let (target, user) = pair.held_by_user("target");
    world.policy("audit", merged(pair.spec(), json!({"mode": "Audit"})));
    world.delete(&user);
    world.gone(&target);
    assert_eq!(cached().len(), 1, "a relist or a confirmation was allowed to lag");
}

#[test]
fn a_kind_that_can_be_listed_and_not_watched_protects_from_every_page_and_forgets_the_rest() {
    let world = World::start();
    let (proxy, _operator) = world.proxied_operator();
    let pair = paged(&world);
    let _refused = proxy.inject(On::watch(&pair.users.plural()), Fault::Status(500));
    world.not_ready(&pair.policy, "Unavailable");
    let (user, target) = (pair.user("z", &["target"]), pair.thing("target", &[]));
    world.protected(&target);

    world.counts(&pair.policy, &[("referrers", 1)]);
    world.delete(&user);
    world.counts(&pair.policy, &[("referrers", 0)]);
    world.assert_protected(&target, true);
}

#[test]
fn the_old_watch_goes_on_protecting_while_the_new_list_fails() {
    let world = World::start();
    let (proxy, _operator) = world.proxied_operator();
    let pair = Pair::new(&world, "Failing");
    let failing = proxy.inject(On::list(&pair.users.plural()), Fault::Status(500));
    let audit = world.put(&POLICY.named("audit"), merged(pair.spec(), json!({"mode": "Audit"})));
    world.not_ready(&audit, "Unavailable");
    let (target, user) = pair.held_by_user("target");

    // Only the old watch ever saw this user, and the new list must forget it.
    world.delete(&user);
    drop(failing);
    world.gone(&target);
}

#[test]
fn a_hold_gets_its_label_when_a_first_list_fails() {
    let world = World::start();
    let first = world.operator(&[]);
    let pair = Pair::new(&world, "Unlisted");
    pair.user("user", &["target"]);
    let target = pair.thing("target", &[]);
    world.protected(&target);
    drop(first);
    world.delete(&target);

    let proxy = world.proxy();
    let lists = || On::list(&pair.users.plural());
    let (slow, _failing) = (proxy.inject(lists(), Fault::Hold), proxy.inject(lists(), Fault::Status(500)));
    let _operator = world.spawn_operator(proxy.kubeconfig(), &[]);
    slow.struck(1).unwrap();
    world.barrier();
    drop(slow);
    world.marked_held(&target);
}

#[test]
fn a_reference_into_a_kind_that_cannot_be_read_is_not_counted_as_dangling() {
    let world = World::start();
    let (proxy, _operator) = world.proxied_operator();
    world.pod("default", "web", &["missing"]);
    let failing = proxy.inject(On::list("secrets"), Fault::Status(500));
    let policy = world.put(&POLICY.named("pods"), pods_hold_secrets());
    world.counts(&policy, &[("referrers", 1), ("dangling", 0)]);
    drop(failing);
    world.counts(&policy, &[("dangling", 1)]);
}

#[test]
fn a_list_that_fails_between_pages_forgets_nothing() {
    let world = World::start();
    let (proxy, _operator) = world.proxied_operator();
    let pair = paged(&world);
    pair.user("z", &["target"]);
    pair.sync_users();
    let failing = proxy.inject(later_pages(&pair), Fault::Status(500));
    proxy.inject(On::watch(&pair.users.plural()).so_far(), Fault::Gone).struck(1).unwrap();
    world.not_ready(&pair.policy, "Unavailable");
    failing.struck(2).unwrap();
    world.protected(&pair.thing("target", &[]));
}

#[test]
fn a_mistake_in_a_policy_does_not_have_its_targets_listed_at_another_version() {
    let world = World::start();
    let mut crd = Kind("test.example/v1beta1", "Widget").crd("Namespaced", &free_form());
    let second = merged(crd["spec"]["versions"][0].clone(), json!({"name": "v1", "storage": false}));
    crd["spec"]["versions"].as_array_mut().unwrap().push(second);
    world.define_crd(&crd);
    world.define(APP);
    let (proxy, _operator) = world.proxied_operator();
    let target = world.put(&WIDGET.at("default", "db"), json!({}));
    let policy = world.policy("apps", spec(APP, "spec.uses", WIDGET));

    let _slow = proxy.inject(On::list("widgets"), Fault::Hold);
    world.put(&policy, spec(APP, "spec.uses[", WIDGET));
    world.not_ready(&policy, "InvalidPath");
    world.put(&APP.at("default", "shop"), json!({"uses": "db"}));
    world.protected(&target);
}
