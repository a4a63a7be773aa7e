//! What a test waits for and asserts.

use anyhow::{Context, ensure};
use serde_json::{Value, json};
use testbed::{
    Key, Kind, Operator,
    objects::{EVENT, POLICY, condition, is_marked_held, is_protected, is_terminating, spec},
};

use super::{World, unique, wait};

const SENTINEL: Kind = Kind("barrier.example/v1", "Sentinel");

impl World {
    /// Waits until the object passes `test`, and returns it.
    #[track_caller]
    pub fn until(&self, key: &Key, what: &str, test: impl Fn(&Value) -> bool) -> Value {
        wait(&format!("{key} {what}"), || {
            let object = self.api.get(key)?.context("it does not exist")?;
            ensure!(test(&object), "{}", summary(&object));
            Ok(object)
        })
    }

    #[track_caller]
    pub fn protected(&self, key: &Key) {
        self.until(key, "is protected", is_protected);
    }

    /// Waits until it exists without our finalizer.
    #[track_caller]
    pub fn unprotected(&self, key: &Key) {
        self.until(key, "is not protected", |object| !is_protected(object));
    }

    #[track_caller]
    pub fn gone(&self, key: &Key) {
        wait(&format!("{key} is gone"), || match self.api.get(key)? {
            Some(object) => anyhow::bail!("{}", summary(&object)),
            None => Ok(()),
        });
    }

    /// Waits until it is protected, then deletes it, which leaves it held.
    #[track_caller]
    pub fn hold(&self, key: &Key) {
        self.protected(key);
        self.delete(key);
        self.assert_held(key);
    }

    /// Waits for the held label, which shows that the operator saw the deletion and chose to wait.
    #[track_caller]
    pub fn marked_held(&self, key: &Key) -> Value {
        self.until(key, "is labelled as held", is_marked_held)
    }

    #[track_caller]
    pub fn assert_held(&self, key: &Key) {
        let object = self.get(key);
        assert!(is_protected(&object) && is_terminating(&object), "{key} is not held: {}", summary(&object));
    }

    /// Asserts, without waiting, whether it has our finalizer.
    #[track_caller]
    pub fn assert_protected(&self, key: &Key, expected: bool) {
        assert_eq!(is_protected(&self.get(key)), expected, "whether {key} is protected");
    }

    /// Waits for a condition that describes the current spec, and returns its message.
    #[track_caller]
    pub fn condition(&self, policy: &Key, name: &str, status: &str, reason: Option<&str>) -> String {
        let object = self.until(policy, &format!("has {name}={status} {}", reason.unwrap_or("")), |object| {
            let found = condition(object, name);
            is_observed(object)
                && found["status"] == status
                && reason.is_none_or(|reason| found["reason"] == reason)
        });
        condition(&object, name)["message"].as_str().unwrap_or_default().to_owned()
    }

    #[track_caller]
    pub fn ready(&self, policy: &Key) {
        self.condition(policy, "Ready", "True", None);
    }

    /// Waits for `Ready=False` with this reason, and returns the message.
    #[track_caller]
    pub fn not_ready(&self, policy: &Key, reason: &str) -> String {
        self.condition(policy, "Ready", "False", Some(reason))
    }

    /// Waits for `Degraded=True`, and returns the message.
    #[track_caller]
    pub fn degraded(&self, policy: &Key) -> String {
        self.condition(policy, "Degraded", "True", None)
    }

    /// Waits until the status has these counts, such as `[("held", 1)]`.
    #[track_caller]
    pub fn counts(&self, policy: &Key, counts: &[(&str, u64)]) {
        self.until(policy, &format!("counts {counts:?}"), |object| {
            is_observed(object) && counts.iter().all(|(name, count)| object["status"][name] == *count)
        });
    }

    /// The events about an object so far.
    #[track_caller]
    pub fn events(&self, key: &Key) -> Vec<Value> {
        let mut events = self.api.list(EVENT, "").unwrap();
        events.retain(|event| {
            let about = |field| event["regarding"][field].as_str().unwrap_or_default();
            [about("kind"), about("namespace"), about("name")] == [&key.kind, &key.namespace, &key.name]
        });
        events
    }

    /// Waits for an event about an object, and returns its note.
    #[track_caller]
    pub fn event(&self, key: &Key, reason: &str) -> String {
        wait(&format!("{key} has a {reason} event"), || {
            let events = self.events(key);
            let found = events.iter().find(|event| event["reason"] == reason);
            let found = found.with_context(|| format!("its events are {events:?}"))?;
            Ok(found["note"].as_str().unwrap_or_default().to_owned())
        })
    }

    /// Has the operator protect, confirm and release a sentinel under a policy of its own, `barrier`.
    /// By then it has had its turn to act on whatever came before, so call this before asserting that
    /// it did not. Under restricted rights, grant [`Self::barrier_rule`].
    #[track_caller]
    pub fn barrier(&self) {
        if !self.exists(&POLICY.named("barrier")) {
            self.define(SENTINEL);
            self.policy("barrier", spec(SENTINEL, "spec.target", SENTINEL));
        }
        for _ in 0..2 {
            let name = unique("sentinel");
            let target = self.put(&SENTINEL.at("default", &name), json!({}));
            let referrer =
                self.put(&SENTINEL.at("default", &format!("{name}-user")), json!({"target": name}));
            self.hold(&target);
            self.delete(&referrer);
            self.gone(&target);
        }
    }

    pub fn barrier_rule() -> Value {
        super::rule("barrier.example", "sentinels", "list watch patch")
    }
}

/// Waits until a metric, named as for [`Operator::metric`], passes `test`.
#[track_caller]
pub fn metric(operator: &Operator, series: &str, test: impl Fn(f64) -> bool) {
    wait(&format!("{series} has the expected value"), || {
        let value = operator.metric(series)?;
        ensure!(test(value), "it is {value}");
        Ok(())
    });
}

/// Whether a policy's status describes its current spec.
fn is_observed(policy: &Value) -> bool {
    policy["status"]["observedGeneration"] == policy["metadata"]["generation"]
}

/// The parts of an object that explain a failed wait.
fn summary(object: &Value) -> String {
    let mut metadata = object["metadata"].clone();
    metadata["managedFields"].take();
    format!("metadata: {metadata}\nstatus: {}", object["status"])
}
