//! Two replicas: either may protect, and only the leader releases.

use std::time::{Duration, Instant};

use testbed::OPERATOR_USERS;

use crate::support::*;

const TAKEOVER: Duration = Duration::from_secs(20);
/// A lease of 15 s that was renewed within the last 2 s cannot have expired before this.
const UNEXPIRED: Duration = Duration::from_secs(13);

struct Replica {
    operator: Operator,
    proxy: Proxy,
}

impl Replica {
    fn leads(&self) -> bool {
        self.operator.metric("refguard_leader").unwrap() > 0.5
    }

    fn takes_over(&self) {
        metric(&self.operator, "refguard_leader", |leader| leader > 0.5);
    }
}

/// The leader and the standby.
fn replicas(world: &World) -> [Replica; 2] {
    OPERATOR_USERS.map(|user| {
        let proxy = Proxy::start(world, user).unwrap();
        let replica = Replica { operator: world.operator_at(proxy.kubeconfig(), &["--leader-elect"]), proxy };
        if user == OPERATOR_USERS[0] {
            replica.takes_over();
        }
        replica
    })
}

#[test]
fn the_standby_protects_as_soon_as_the_leader_is_killed_and_releases_once_it_leads() {
    let world = World::start();
    let [leader, standby] = replicas(&world);
    let pair = Pair::new(&world, "Killed");
    let (used, _) = pair.held_by_user("used");
    let (unused, user) = pair.held_by_user("unused");

    leader.operator.kill();
    let killed = Instant::now();
    world.delete(&user);
    pair.sync_users();
    println!("a new reference was protected {:?} after the kill", killed.elapsed());
    world.assert_held(&unused);
    assert!(!standby.leads(), "protecting had to wait for the takeover");
    assert!(standby.proxy.requests(&On::patch("referencepolicies/status")).is_empty());

    world.gone(&unused);
    println!("releases resumed {:?} after the kill", killed.elapsed());
    assert!(
        (UNEXPIRED.saturating_sub(Duration::from_secs(3))..TAKEOVER).contains(&killed.elapsed()),
        "{:?}",
        killed.elapsed()
    );
    world.counts(&pair.policy, &[("held", 1), ("protected", 2)]);
    world.assert_held(&used);
}

#[test]
fn a_leader_that_is_stopped_hands_over_before_its_lease_expires() {
    let world = World::start();
    let [leader, standby] = replicas(&world);
    let pair = Pair::new(&world, "Stopped");
    let (target, user) = pair.held_by_user("target");
    assert!(!standby.leads());

    let stopped = Instant::now();
    leader.operator.signal(Signal::TERM).unwrap();
    assert!(leader.operator.exit().unwrap().success());
    world.delete(&user);
    world.gone(&target);
    assert!(standby.leads() && stopped.elapsed() < UNEXPIRED);
}

#[test]
fn a_leader_that_was_frozen_or_cut_off_comes_back_as_a_standby() {
    side_by_side(["frozen", "cut off", "cut off from its lease"], |prefix, case| {
        let world = World::start();
        let [old, new] = replicas(&world);
        let pair = Pair::new(&world, prefix);
        let (handed_on, holder) = pair.held_by_thing("handed-on");
        let (unused, user) = pair.held_by_user("unused");

        let rule = match case {
            "frozen" => old.operator.signal(Signal::STOP).map(|()| None).unwrap(),
            "cut off" => Some(old.proxy.inject(On::any(), Fault::Hold)),
            _ => Some(old.proxy.inject(On::resource("leases"), Fault::Cut)),
        };
        let successor = pair.user("successor", &["handed-on"]);
        world.delete(&holder);
        new.takes_over();
        assert!(case == "frozen" || !old.leads(), "there are two leaders");
        let lease_holder =
            || world.get(&LEASE.at("refguard-system", "refguard"))["spec"]["holderIdentity"].clone();
        let elected = lease_holder();

        let leaders_work = On::any().verb("patch").from_now().when(|patch| {
            patch.resource == "referencepolicies/status"
                || ["unused", "handed-on"].contains(&patch.name.as_str())
        });
        // The new leader is kept from this release, which leaves it open to the old one.
        let slow = new.proxy.inject(On::patch(&pair.things.plural()).name("unused"), Fault::Status(500));
        world.delete(&user);
        let renewals = On::resource("leases").from_now();
        drop(rule);
        old.operator.signal(Signal::CONT).unwrap();
        wait_until("the old leader has looked at the lease twice", || {
            old.proxy.requests(&renewals).len() >= 2
        });
        world.barrier();
        world.assert_held(&handed_on);
        world.assert_held(&unused);

        drop(slow);
        world.delete(&successor);
        world.gone(&unused);
        world.gone(&handed_on);
        assert_eq!((old.leads(), new.leads(), lease_holder()), (false, true, elected));
        let fought = old.proxy.requests(&leaders_work);
        assert!(fought.is_empty(), "{fought:?}");
    });
}

#[test]
fn a_standby_with_a_stale_view_does_not_fight_the_leader() {
    let world = World::start();
    let [_leader, standby] = replicas(&world);
    let pair = Pair::new(&world, "Stale");
    let (thing, user) = (pair.thing("thing", &[]), pair.user("user", &["thing"]));
    world.protected(&thing);
    metric(&standby.operator, "refguard_protected", |protected| protected > 0.5);

    // The standby sees the finalizer go, and still believes in the user.
    let stale = standby.proxy.inject(On::watch(&pair.users.plural()), Fault::Freeze);
    let writes = On::patch(&pair.things.plural()).from_now();
    world.delete(&user);
    world.unprotected(&thing);
    // Five seconds give it ten chances to put the finalizer back.
    std::thread::sleep(Duration::from_secs(5));
    assert!(standby.proxy.requests(&writes).len() <= 5, "{:?}", standby.proxy.requests(&writes));
    drop(stale);
    world.barrier();
    world.unprotected(&thing);
}
