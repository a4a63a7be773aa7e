//! Two replicas: either may protect, and only the leader releases.

use std::time::{Duration, Instant};

use k8s_openapi::jiff::Timestamp;
use testbed::{OPERATOR_USERS, proxy::Rule};

use crate::support::*;

const TAKEOVER: Duration = Duration::from_secs(20);

fn lease() -> Key {
    LEASE.at(OWN_NAMESPACE, "refguard")
}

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
    let looks = On::resource("leases").verb("get").from_now();
    world.delete(&user);
    pair.sync_users();
    world.assert_held(&unused);
    let abandoned = world.get(&lease())["spec"].take();
    assert!(!standby.leads(), "protecting had to wait for the takeover");
    assert!(standby.proxy.requests(&On::patch("referencepolicies/status")).is_empty());

    world.gone(&unused);
    let time = |value: &Value| value.as_str().unwrap().parse::<Timestamp>().unwrap();
    let vacancy =
        time(&world.get(&lease())["spec"]["acquireTime"]).duration_since(time(&abandoned["renewTime"]));
    assert!(
        vacancy.as_secs() >= abandoned["leaseDurationSeconds"].as_i64().unwrap(),
        "taken after {vacancy:#}"
    );
    // A busy machine delays some looks at the Lease, so the takeover is timed at the pace of the quickest.
    let claimed = standby.proxy.requests(&On::resource("leases").verb("update"))[0].at;
    let looks = standby.proxy.requests(&looks.when(move |look| look.at < claimed));
    let pace = looks.windows(2).map(|looks| looks[1].at - looks[0].at).min().unwrap();
    assert!(pace * u32::try_from(looks.len()).unwrap() < TAKEOVER, "{} looks, {pace:?} apart", looks.len());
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

    let waiting = standby.proxy.inject(On::resource("leases"), Fault::Status(500));
    // As if a renewal that the signal cancels had landed between its read and its write.
    let resigning = On::resource("leases").verb("update").when(|it| !it.body.contains(r#""holderIdentity""#));
    let overtaken = leader.proxy.inject(resigning.times(1), Fault::Status(409));
    leader.operator.signal(Signal::TERM).unwrap();
    assert!(leader.operator.exit().unwrap().success());
    assert_eq!(overtaken.hits(), 1);
    // Only a hand-over can now let the standby in.
    world.patch(&lease(), &json!({"spec": {"leaseDurationSeconds": 3600}}));
    drop(waiting);
    world.delete(&user);
    world.gone(&target);
    assert!(standby.leads());
}

#[test]
fn a_leader_that_was_frozen_comes_back_as_a_standby() {
    comes_back_as_a_standby(|old| old.operator.signal(Signal::STOP).map(|()| None).unwrap());
}

#[test]
fn a_leader_that_was_cut_off_comes_back_as_a_standby() {
    comes_back_as_a_standby(|old| Some(old.proxy.inject(On::any(), Fault::Hold)));
}

#[test]
fn a_leader_that_was_cut_off_from_its_lease_comes_back_as_a_standby() {
    comes_back_as_a_standby(|old| Some(old.proxy.inject(On::resource("leases"), Fault::Cut)));
}

/// `depose` either stops the leader's process, or returns a rule that cuts it off.
fn comes_back_as_a_standby(depose: fn(&Replica) -> Option<Rule>) {
    let world = World::start();
    let [old, new] = replicas(&world);
    let pair = Pair::new(&world, "Deposed");
    let (handed_on, holder) = pair.held_by_thing("handed-on");
    let (unused, user) = pair.held_by_user("unused");
    // A write that it had begun as the leader would look like one by a standby.
    world.marked_held(&handed_on);
    world.marked_held(&unused);
    world.counts(&pair.policy, &[("held", 2)]);

    let rule = depose(&old);
    let successor = pair.user("successor", &["handed-on"]);
    world.delete(&holder);
    new.takes_over();
    assert!(rule.is_none() || !old.leads(), "there are two leaders");
    let lease_holder = || world.get(&lease())["spec"]["holderIdentity"].take();
    let elected = lease_holder();

    let leaders_work = On::any().verb("patch").from_now().when(|patch| {
        patch.resource == "referencepolicies/status" || ["unused", "handed-on"].contains(&patch.name.as_str())
    });
    // The new leader is kept from this release, which leaves it open to the old one.
    let slow = new.proxy.inject(On::patch(&pair.things.plural()).name("unused"), Fault::Status(500));
    world.delete(&user);
    let renewals = On::resource("leases").from_now();
    drop(rule);
    old.operator.signal(Signal::CONT).unwrap();
    wait_until("the old leader has looked at the lease twice", || old.proxy.requests(&renewals).len() >= 2);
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
    // Five seconds give it ten chances to put the finalizer back.
    let end = Instant::now() + Duration::from_secs(5);
    let writes = On::patch(&pair.things.plural()).from_now().when(move |patch| patch.at < end);
    world.delete(&user);
    world.unprotected(&thing);
    std::thread::sleep(end.saturating_duration_since(Instant::now()));
    let writes = standby.proxy.requests(&writes);
    assert!(writes.len() <= 5, "{writes:?}");
    drop(stale);
    world.barrier();
    world.unprotected(&thing);
}
