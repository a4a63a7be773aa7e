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
