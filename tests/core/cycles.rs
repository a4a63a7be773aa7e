//! Which cycles are deadlocks.

use std::assert_matches;

use refguard::{
    api::Resource,
    compile::compile,
    decide::{Doubt, Verdict, cycle},
    index::{Policy, Update},
};
use serde_json::{Value, json};

use crate::support::*;

const FIRST: &str = "App a/one";

fn is_deadlock(fixture: &Fixture) -> bool {
    cycle(&fixture.index, &key(FIRST), fixture.index.target(&key(FIRST)).unwrap()).is_some()
}

fn held_with(names: &[&str], field: &str, value: Value) -> Value {
    let mut changes = held(names);
    changes[field] = value;
    changes
}

#[test]
fn only_one_in_which_all_just_wait_and_that_nothing_outside_holds() {
    let finalizers = |other| json!(["refguard.io/in-use", other]);
    let changed = |name, field, value| {
        vec![(name, held_with(&[if name == FIRST { "two" } else { "one" }], field, value))]
    };
    for (changes, expected) in [
        (vec![], true),
        (vec![("App a/below", held(&[]))], true),
        (changed("App a/two", "metadata/finalizers", finalizers("foregroundDeletion")), true),
        (changed("App a/two", "metadata/finalizers", finalizers("other.example/clean-up")), false),
        (changed(FIRST, "metadata/finalizers", finalizers("other.example/clean-up")), false),
        (changed("App a/two", "metadata/deletionGracePeriodSeconds", json!(30)), false),
        (changed("App a/two", "metadata/deletionTimestamp", json!(null)), false),
        (vec![("App a/above", held(&["two"]))], false),
        (vec![("App a/above", held_with(&["two"], "metadata/deletionTimestamp", json!(null)))], false),
    ] {
        let mut fixture = Fixture::new(&json!({}));
        fixture.put(FIRST, &held(&["two", "below"]));
        fixture.put("App a/two", &held(&["one"]));
        for (name, changes) in &changes {
            fixture.put(name, changes);
        }
        assert_eq!(is_deadlock(&fixture), expected, "{changes:?}");
        assert_eq!(fixture.verdict(FIRST).basis().is_some(), expected, "{changes:?}");
    }
}

#[test]
fn a_doubt_about_any_member_pauses_it() {
    let mut fixture = Fixture::new(&json!({"references/0/expression": "object.spec.more"}));
    fixture.put("App a/two", &held_with(&["one"], "spec/more", json!("")));
    fixture.put(FIRST, &held(&["two"]));
    assert_eq!(fixture.verdict(FIRST), Verdict::Paused(Doubt::Object(key(FIRST))));
}

#[test]
fn two_watches_of_one_kind_must_agree() {
    let second = Resource::new(resource("App").kind, "v2", "apps", true);
    let mut catalog = catalog();
    catalog.served.push(served(second));
    let objects = [
        policy("p", &json!({"references/0/paths": ["unused"]})),
        policy("q", &json!({"referrers/0/apiVersion": "test.example/v2"})),
    ];
    let policies = objects.map(|object| Policy::checked(&object, &compile(&object, &catalog, None), None));
    for (field, value, expected) in [
        ("metadata/uid", json!("1"), true),
        ("metadata/uid", json!("2"), false),
        ("metadata/deletionTimestamp", json!(null), false),
    ] {
        let mut fixture = Fixture::under(policies.to_vec());
        for (name, as_referrer) in [(FIRST, held(&["two"])), ("App a/two", held_with(&["one"], field, value))]
        {
            fixture.put(name, &held(&[]));
            let text = object(&key(name), &as_referrer).to_string();
            let (key, record) = fixture.index.feed(second).unwrap().reader.read(&text).unwrap();
            fixture.index.apply(second, Update::Put(key, record));
        }
        assert_eq!(is_deadlock(&fixture), expected, "{field}");
    }
}

#[test]
fn one_that_an_edit_of_a_policy_sets_free_is_found() {
    let inner = active(&policy("p", &json!({})));
    let outer = active(&policy("q", &json!({"referrers/0": kind("Fleet")})));
    let mut fixture = Fixture::under(vec![inner.clone(), outer]);
    for (name, next) in [(FIRST, "two"), ("App a/two", "three"), ("App a/three", "one")] {
        fixture.put(name, &held(&[next]));
    }
    fixture.put("Fleet /all", &json!({"spec/refs": {"kind": "App", "namespace": "a", "name": "two"}}));
    assert_eq!(fixture.verdict(FIRST), Verdict::Held);
    fixture.index.set_policies(vec![inner]);
    assert_matches!(fixture.verdict(FIRST), Verdict::Release { .. });
}
