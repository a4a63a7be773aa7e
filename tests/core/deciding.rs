//! Doubts that a confirmation would mask in the simulation, and what is reported.

use std::assert_matches;

use refguard::{
    api::{Counts, Resource},
    decide::{Census, Doubt, Owed, Verdict, swept},
    index::{Failure, Note, Policy, Update},
};
use serde_json::{Value, json};

use crate::support::*;

pub fn deleting() -> Value {
    let secrets = with(kind("Secret"), &json!({"selector/matchLabels/made": "yes"}));
    json!({"deleteUnreferencedAfter": "1m", "references/0/targets": [secrets]})
}

pub fn made() -> Value {
    json!({"metadata/labels/made": "yes"})
}

fn failure() -> Update {
    Update::Failed(Failure { code: Some(403), message: String::new() })
}

#[test]
fn a_watch_that_is_not_synced_pauses_releases_and_not_protection() {
    for (kind, update) in
        [("App", failure()), ("App", Update::Relist), ("Secret", failure()), ("Namespace", failure())]
    {
        let mut fixture = Fixture::new(&json!({"namespaceSelector/matchLabels/made": "yes"}));
        fixture.put("Namespace /a", &made());
        fixture.put("Secret a/unused", &protected());
        fixture.put("Secret a/used", &json!({}));
        fixture.put("App a/web", &json!({"spec/refs": "used"}));
        assert_matches!(fixture.verdict("Secret a/unused"), Verdict::Release { .. });
        fixture.index.apply(resource(kind), update);
        assert_eq!(fixture.verdict("Secret a/unused"), Verdict::Paused(Doubt::Feed(resource(kind))));
        assert_matches!(fixture.verdict("Secret a/used"), Verdict::Protect(_));
    }
}

#[test]
fn an_unreadable_object_pauses_only_what_it_could_name() {
    let by_expression = json!({"targets": [kind("App")], "expression": "object.spec.app"});
    let mut fixture =
        Fixture::new(&json!({"references": [{"targets": [kind("Secret")], "paths": ["x"]}, by_expression]}));
    for name in ["App a/near", "App b/far", "Secret a/other"] {
        fixture.put(name, &json!({"metadata/finalizers": ["refguard.io/in-use"], "spec/app": ""}));
    }
    fixture.put("App a/broken", &protected());
    assert_eq!(fixture.verdict("App a/near"), Verdict::Paused(Doubt::Object(key("App a/broken"))));
    for name in ["App a/broken", "App b/far", "Secret a/other"] {
        assert_matches!(fixture.verdict(name), Verdict::Release { .. }, "{name}");
    }
}

#[test]
fn anything_unusual_stops_the_deletion_of_a_leak() {
    type Upset = fn(&mut Fixture);
    fn repolicy(fixture: &mut Fixture, change: fn(&mut Policy)) {
        let mut policies = fixture.index.policies().to_vec();
        change(&mut policies[0]);
        fixture.index.set_policies(policies);
    }
    let upsets: [(&str, Upset); 8] = [
        ("not Ready", |it| repolicy(it, |policy| policy.ready = false)),
        ("deleted", |it| repolicy(it, |policy| policy.draining = true)),
        ("referrers unread", |it| it.index.apply(resource("App"), failure())),
        ("targets unread", |it| it.index.apply(resource("Secret"), failure())),
        ("an ignored reference", |it| it.put("App b/web", &json!({"spec/refs": "a/leak"}))),
        ("a wrong type", |it| it.put("App b/web", &json!({"spec/refs": 7}))),
        ("nothing resolves", |it| it.remove("Secret a/used")),
        ("its `when` fails", |it| {
            it.put("Secret a/leak", &json!({"metadata/labels": {"made": "yes", "n": "x"}}));
        }),
    ];
    let mut changes = deleting();
    changes["references/0/targets/0/when"] = "int(object.metadata.labels.?n.orValue('1')) > 0".into();
    for (name, upset) in upsets {
        let mut fixture = Fixture::new(&changes);
        fixture.put("Secret a/leak", &made());
        fixture.put("Secret a/used", &json!({}));
        fixture.put("App a/web", &json!({"spec/refs": "used"}));
        assert_matches!(fixture.verdict("Secret a/leak"), Verdict::Leaked { .. });
        upset(&mut fixture);
        // The wait must start again, so the operator has to hear of it.
        let woken = fixture.index.take_changes();
        assert!(woken.everything || woken.targets.contains(&key("Secret a/leak")), "{name}");
        assert_eq!(fixture.verdict("Secret a/leak"), Verdict::Settled, "{name}");
    }
}

#[test]
fn of_two_waits_the_longer_counts() {
    let patient = with(deleting(), &json!({"deleteUnreferencedAfter": "1h"}));
    let mut fixture =
        Fixture::under(vec![active(&policy("patient", &patient)), active(&policy("hasty", &deleting()))]);
    fixture.put("Secret a/leak", &made());
    assert!(
        matches!(fixture.verdict("Secret a/leak"), Verdict::Leaked { policy, .. } if policy == "patient")
    );
}

#[test]
fn a_kind_that_no_status_lists_is_never_written_to() {
    let mut unrecorded = active(&policy("p", &json!({})));
    unrecorded.guarded.clear();
    let mut fixture = Fixture::under(vec![unrecorded]);
    fixture.put("App a/web", &json!({"spec/refs": "used"}));
    for (name, changes) in [("Secret a/used", json!({})), ("Secret a/stray", protected())] {
        fixture.put(name, &changes);
        assert_eq!(fixture.verdict(name), Verdict::Settled);
    }
}

#[test]
fn a_drain_says_what_it_waits_for() {
    let draining = Policy { draining: true, ..active(&policy("p", &json!({}))) };
    let secrets = resource("Secret");
    let owed = |fixture: &Fixture| swept(&fixture.index, &draining, secrets.kind).err();
    let mut fixture = Fixture::under(vec![draining.clone()]);
    fixture.put("Secret a/db", &held(&[]));
    fixture.put("App a/web", &json!({"spec/refs": "db"}));
    assert_eq!(owed(&fixture).unwrap().to_string(), "Secret a/db is held by App a/web");
    fixture.remove("App a/web");
    assert_eq!(owed(&fixture), Some(Owed::Release(key("Secret a/db"))));
    fixture.remove("Secret a/db");
    assert_eq!(owed(&fixture), None);
    fixture.index.apply(secrets, failure());
    assert_eq!(owed(&fixture), Some(Owed::Unread(secrets.kind)));
}

#[test]
fn the_census_counts_the_same_under_audit() {
    for mode in ["Enforce", "Audit"] {
        let mut fixture = Fixture::new(&json!({"mode": mode}));
        fixture.put("App a/web", &json!({"spec/refs": ["live", "held", "missing", "b/far"]}));
        fixture.put("App a/odd", &json!({"spec/refs": 7}));
        fixture.put("Secret a/live", &if mode == "Audit" { json!({}) } else { protected() });
        fixture.put("Secret a/held", &held(&[]));
        fixture.put("Secret a/unused", &json!({}));
        let census = Census::of(&fixture.index, &fixture.index.policies()[0]);
        let expected =
            Counts { referrers: 1, protected: 2, held: 1, dangling: 1, ignored: 1, unreferenced: 0 };
        assert_eq!((census.counts, census.troubled), (expected, 1), "{mode}");
    }
}

#[test]
fn transitions_are_noted_once() {
    let mut fixture = Fixture::new(&json!({}));
    fixture.put("Secret a/held", &held(&[]));
    fixture.put("Secret a/live", &protected());
    for _ in 0..2 {
        fixture.put("App a/web", &json!({"spec/refs": ["held", "live"]}));
        fixture.put("Secret a/live", &json!({}));
    }
    let late = Note::LateReference { target: key("Secret a/held"), referrer: key("App a/web") };
    assert_eq!(fixture.index.take_changes().notes, [late, Note::Unmarked(key("Secret a/live"))]);
    fixture.index.apply(Resource::definitions()[0], Update::Synced("9".into()));
    assert_eq!(fixture.index.take_changes().notes, [Note::Redefined(None)]);
}

#[test]
fn a_policy_that_is_unchecked_or_has_new_paths_releases_nothing_yet() {
    let unchecked =
        Policy { guarded: [resource("Secret").kind].into(), ..Policy::unchecked(&policy("q", &json!({}))) };
    let edited = active(&policy("p", &json!({"references/0/paths": ["spec.other"]})));
    for (policies, doubt) in [
        (vec![active(&policy("p", &json!({}))), unchecked], Doubt::Policy("q".into())),
        (vec![edited], Doubt::Feed(resource("App"))),
    ] {
        let mut fixture = Fixture::new(&json!({}));
        fixture.put("Secret a/db", &held(&[]));
        fixture.index.set_policies(policies);
        assert_eq!(fixture.verdict("Secret a/db"), Verdict::Paused(doubt));
    }
}

#[test]
fn an_unreadable_object_that_only_waits_for_its_dependents_pauses_nothing() {
    let mut fixture = Fixture::new(&json!({"references/0/expression": "object.spec.more"}));
    let mut owner = held(&[]);
    owner["metadata/finalizers"] = json!(["foregroundDeletion"]);
    fixture.put("App a/owner", &owner);
    fixture.put("Secret a/db", &held(&[]));
    assert_matches!(fixture.verdict("Secret a/db"), Verdict::Release { .. });
}

#[test]
fn nothing_has_leaked_while_a_referrer_kind_is_not_installed() {
    let mut changes = deleting();
    changes["referrers"] = json!([kind("App"), with(kind("Plugin"), &json!({"ifInstalled": true}))]);
    let mut fixture = Fixture::new(&changes);
    fixture.put("Secret a/leak", &made());
    assert_eq!(fixture.verdict("Secret a/leak"), Verdict::Settled);
}

#[test]
fn a_kind_is_not_given_up_before_its_next_policy_has_recorded_it() {
    let leaving = Policy { draining: true, ..active(&policy("old", &json!({}))) };
    let arriving = Policy { guarded: [].into(), ..active(&policy("new", &json!({}))) };
    let mut fixture = Fixture::under(vec![leaving.clone(), arriving]);
    fixture.put("Secret a/db", &protected());
    fixture.put("App a/web", &json!({"spec/refs": "db"}));
    let secrets = resource("Secret").kind;
    assert_eq!(fixture.verdict("Secret a/db"), Verdict::Settled);
    assert_eq!(swept(&fixture.index, &leaving, secrets), Err(Owed::Handover(secrets)));
}

#[test]
fn a_paused_policy_keeps_nothing_in_a_kind_that_it_does_not_guard() {
    let leaving = Policy { draining: true, ..active(&policy("old", &json!({}))) };
    let paused = Policy { guarded: [].into(), paused: true, ..active(&policy("new", &json!({}))) };
    let mut fixture = Fixture::under(vec![leaving, paused]);
    fixture.put("Secret a/db", &protected());
    fixture.put("App a/web", &json!({"spec/refs": "db"}));
    assert_matches!(fixture.verdict("Secret a/db"), Verdict::Release { .. });
}
