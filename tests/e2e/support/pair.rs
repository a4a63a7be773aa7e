//! Kinds of a test case's own, so that many cases can run side by side under one operator.

use serde_json::{Value, json};
use testbed::{Key, Kind};

use super::{World, unique};

/// Two custom kinds and a policy under which either holds the `things` named in its `spec.uses`.
///
/// A fault on `users` leaves `things` as a healthy way to give the operator a reason to release.
pub struct Pair<'a> {
    world: &'a World,
    pub users: Kind,
    pub things: Kind,
    pub policy: Key,
}

impl<'a> Pair<'a> {
    /// `prefix` is a capitalised word that no other pair in this world has.
    #[track_caller]
    pub fn new(world: &'a World, prefix: &str) -> Self {
        let [users, things] = Self::define(world, prefix);
        let policy = world.policy(&prefix.to_lowercase(), Self::spec_of(users, things));
        Self { world, users, things, policy }
    }

    /// The kinds alone: users and things.
    #[track_caller]
    pub fn define(world: &World, prefix: &str) -> [Kind; 2] {
        // A new CRD has every policy on its group checked again, which would disturb the other cases.
        let api_version: &str = format!("{}.example/v1", prefix.to_lowercase()).leak();
        let kinds = ["User", "Thing"].map(|suffix| Kind(api_version, format!("{prefix}{suffix}").leak()));
        kinds.iter().for_each(|kind| world.define(*kind));
        kinds
    }

    pub fn spec(&self) -> Value {
        Self::spec_of(self.users, self.things)
    }

    fn spec_of(users: Kind, things: Kind) -> Value {
        json!({
            "referrers": [users.json(), things.json()],
            "references": [{"targets": [things.json()], "paths": ["spec.uses"]}],
        })
    }

    #[track_caller]
    pub fn user(&self, name: &str, uses: &[&str]) -> Key {
        self.world.put(&self.users.at("default", name), json!({"uses": uses}))
    }

    #[track_caller]
    pub fn thing(&self, name: &str, uses: &[&str]) -> Key {
        self.world.put(&self.things.at("default", name), json!({"uses": uses}))
    }

    /// A held thing and the user that holds it.
    #[track_caller]
    pub fn held_by_user(&self, name: &str) -> (Key, Key) {
        self.held(name, self.user(&format!("{name}-user"), &[name]))
    }

    /// A held thing and the other thing that holds it.
    #[track_caller]
    pub fn held_by_thing(&self, name: &str) -> (Key, Key) {
        self.held(name, self.thing(&format!("{name}-user"), &[name]))
    }

    #[track_caller]
    fn held(&self, name: &str, referrer: Key) -> (Key, Key) {
        let target = self.thing(name, &[]);
        self.world.hold(&target);
        (target, referrer)
    }

    /// Returns once the operator has seen all that has happened to users so far.
    #[track_caller]
    pub fn sync_users(&self) {
        let name = unique("sync");
        self.user(&name, &[&name]);
        self.world.protected(&self.thing(&name, &[]));
    }

    /// Adds enough users for a confirmation to try a fence before it lists them.
    #[track_caller]
    pub fn crowd(&self) {
        for number in 0..60 {
            self.user(&format!("bystander-{number}"), &["missing"]);
        }
        self.sync_users();
    }
}
