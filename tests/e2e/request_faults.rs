//! Lists, watches and patches that fail, break off or hang.

use std::time::{Duration, Instant};

use crate::support::*;

#[test]
fn a_kind_that_cannot_be_read_pauses_its_policys_releases_and_nothing_else() {
    let world = World::start();
    let (proxy, _operator) = world.proxied_operator();
    side_by_side(Fault::FAILURES, |prefix, fault| {
        let pair = Pair::new(&world, prefix);
        let users = pair.users.plural();
        let (used, _) = pair.held_by_user("used");
        let (unused, holder) = pair.held_by_thing("unused");

        let lists = proxy.inject(On::list(&users), fault);
        world.delete(&holder);
        lists.struck(2).unwrap();
        world.assert_held(&unused);

        let watches = proxy.inject(On::watch(&users), fault);
        pair.user("unseen", &["late"]);
        let late = pair.thing("late", &[]);
        let reason = (fault == Fault::Status(403)).then_some("Forbidden");
        let message = world.condition(&pair.policy, "Ready", "False", reason);
        assert_mentions(&message.to_lowercase(), &[&pair.users.1.to_lowercase()]);
        pair.thing("meanwhile-user", &["meanwhile"]);
        world.protected(&pair.thing("meanwhile", &[]));
        world.barrier();
        world.assert_held(&used);
        world.assert_held(&unused);

        drop((lists, watches));
        world.gone(&unused);
        world.protected(&late);
        world.ready(&pair.policy);
        world.assert_held(&used);
    });
}

#[test]
fn what_a_broken_watch_missed_is_caught_up_on() {
    let world = World::start();
    let (proxy, _operator) = world.proxied_operator();
    side_by_side(Fault::FAILURES.into_iter().chain([Fault::Gone]), |prefix, fault| {
        let pair = Pair::new(&world, prefix);
        let (used, _) = pair.held_by_user("used");
        let (unused, user) = pair.held_by_user("unused");
        let watches = || [pair.users, pair.things].map(|kind| On::watch(&kind.plural()));
        let damages_events = matches!(fault, Fault::Truncate | Fault::Corrupt);

        let broken = watches().map(|on| proxy.inject(on, if damages_events { fault } else { Fault::Freeze }));
        world.delete(&user);
        pair.user("new", &["new"]);
        let new = pair.thing("new", &[]);
        broken.iter().for_each(|rule| rule.struck(1).unwrap());
        if !damages_events {
            // The open watch ends with its events undelivered, and the next attempt fails too.
            let ended = watches().map(|on| proxy.inject(on.times(2), fault));
            ended.iter().for_each(|rule| rule.struck(2).unwrap());
        }
        drop(broken);
        world.gone(&unused);
        world.protected(&new);
        world.assert_held(&used);
    });
}

#[test]
fn a_failed_patch_is_tried_again_with_back_off_while_others_go_ahead() {
    let world = World::start();
    let (proxy, _operator) = world.proxied_operator();
    let pair = Pair::new(&world, "Patched");
    let patches = |name: &str| On::patch(&pair.things.plural()).name(name);
    let refused = pair.thing("refused", &[]);
    let (refusing, since) = (proxy.inject(patches("refused"), Fault::Status(500)), Instant::now());
    pair.user("refused", &["refused"]);
    assert_mentions(&world.degraded(&pair.policy), &["refused"]);
    world.ready(&pair.policy);

    side_by_side(Fault::FAILURES, |prefix, fault| {
        let name = prefix.to_lowercase();
        let thing = pair.thing(&name, &[]);
        let protecting = proxy.inject(patches(&name).times(2), fault);
        let user = pair.user(&name, &[&name]);
        world.protected(&thing);
        protecting.struck(1).unwrap();
        drop(protecting);
        let releasing = proxy.inject(patches(&name).times(2), fault);
        world.delete(&user);
        world.unprotected(&thing);
        releasing.struck(1).unwrap();
    });
    assert!((refusing.hits() as u64) < 15 + since.elapsed().as_secs(), "{} attempts", refusing.hits());
    drop(refusing);
    world.protected(&refused);
    world.condition(&pair.policy, "Degraded", "False", None);
}

#[test]
fn a_call_that_hangs_and_a_watch_that_goes_silent_are_given_up_on() {
    let world = World::start();
    let (proxy, _operator) = world.proxied_operator();
    side_by_side(["watch", "list", "patch"], |prefix, verb| {
        let pair = Pair::new(&world, prefix);
        let (target, user) = pair.held_by_user("target");
        world.marked_held(&target);
        let kind = if verb == "patch" { pair.things } else { pair.users };
        // The rule is never lifted, so only a second attempt can succeed.
        let hanging = proxy.inject(On::resource(&kind.plural()).verb(verb).times(1), Fault::Freeze);
        if verb == "patch" {
            pair.user("other", &["other"]);
            world.protected(&pair.thing("other", &[]));
            pair.user("other", &[]);
            world.unprotected(&pair.things.at("default", "other"));
        }
        world.delete(&user);
        world.gone(&target);
        assert_eq!(hanging.hits(), 1);
    });
}

#[test]
fn a_namespace_whose_requests_hang_does_not_stall_another() {
    const CALL_DEADLINE: Duration = Duration::from_secs(10);
    let world = World::start();
    let (proxy, _operator) = world.proxied_operator();
    world.policy("pods", pods_hold_secrets());
    let slow = world.namespace("slow");
    let names: Vec<_> = (0..300).map(|number| format!("s{number}")).collect();
    let secrets: Vec<_> = names.iter().map(|name| world.secret(slow, name)).collect();
    let waiting = world.secret(slow, "waiting");
    let its_pod = world.pod(slow, "old", &["waiting"]);
    world.hold(&waiting);

    let hanging = proxy.inject(On::any().namespace(slow), Fault::Hold);
    let since = Instant::now();
    world.delete(&its_pod);
    world.pod(slow, "new", &names.iter().map(String::as_str).collect::<Vec<_>>());
    hanging.struck(2).unwrap();
    let secret = world.secret("default", "db");
    let pod = world.pod("default", "web", &["db"]);
    world.hold(&secret);
    world.delete(&pod);
    world.gone(&secret);
    assert!(since.elapsed() < CALL_DEADLINE, "it had to wait for the hanging calls to time out");
    assert!(hanging.hits() < 200, "{} calls at once", hanging.hits());

    drop(hanging);
    world.gone(&waiting);
    secrets.iter().for_each(|secret| world.protected(secret));
}

#[test]
fn a_list_that_breaks_off_between_pages_is_not_taken_for_the_whole() {
    let world = World::start();
    let first = world.operator(&[]);
    let pair = Pair::new(&world, "Paged");
    // Lists are in order of name, so this user is on the last page.
    let (target, _) = pair.held_by_user("z");
    drop(first);
    for number in 0..1100 {
        pair.user(&format!("bystander-{number}"), &[]);
    }
    for fault in [Fault::Status(410), Fault::Status(500), Fault::Truncate] {
        let proxy = world.proxy();
        let later_pages = On::list(&pair.users.plural()).when(|list| list.query.contains_key("continue"));
        let broken = proxy.inject(later_pages, fault);
        let _operator = world.spawn_operator(proxy.kubeconfig(), &[]);
        broken.struck(2).unwrap();
        world.barrier();
        world.assert_held(&target);
        drop(broken);
        pair.sync_users();
        world.assert_held(&target);
    }
}
