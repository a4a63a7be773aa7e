//! The settings under test. Each has a namespace, a policy and a referrer field of the same name.

use std::time::Duration;

use anyhow::Result;
use serde_json::{Value, json};

use crate::{
    Api, Key, Kind,
    objects::{NAMESPACE, POLICY, SECRET, merged},
};

pub const USER: Kind = Kind("soak.example/v1", "User");
/// Both a target and a referrer, so that chains and cycles form.
pub const THING: Kind = Kind("soak.example/v1", "Thing");
pub const KINDS: [Kind; 3] = [USER, THING, SECRET];

/// A target with this label set to `yes` matches the selectors.
pub const CHOSEN: &str = "chosen";
pub const LEAK_WAIT: Duration = Duration::from_secs(4);

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Lane {
    Hold,
    Deny,
    Always,
    Audit,
    /// A target selector, a `when` on the referrer, and an expression in place of a path.
    Selected,
    Leaks,
}

impl Lane {
    pub const ALL: [Self; 6] =
        [Self::Hold, Self::Deny, Self::Always, Self::Audit, Self::Selected, Self::Leaks];

    pub fn name(self) -> &'static str {
        ["hold", "deny", "always", "audit", "selected", "leaks"][self as usize]
    }

    pub fn of(key: &Key) -> Option<Self> {
        Self::ALL.into_iter().find(|lane| lane.name() == key.namespace)
    }

    pub fn target(self, name: &str) -> Key {
        self.target_kind().at(self.name(), name)
    }

    pub fn user(self, name: &str) -> Key {
        USER.at(self.name(), name)
    }

    /// Whether its policy writes finalizers at all.
    pub fn protects(self) -> bool {
        !matches!(self, Self::Audit | Self::Leaks)
    }

    pub fn policy_key(self) -> Key {
        POLICY.named(self.name())
    }

    pub fn policy(self) -> Value {
        let chosen = [self.target_kind().with(json!({"selector": {"matchLabels": {CHOSEN: "yes"}}}))];
        let paths = [format!("spec.{}", self.name())];
        let plain = json!({
            "namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": self.name()}},
            "referrers": [USER.json()],
            "references": [{"targets": [self.target_kind().json()], "paths": paths}],
        });
        let particular = match self {
            Self::Hold => json!({"referrers": [USER.json(), THING.json()]}),
            Self::Deny => json!({"onDelete": "Deny"}),
            Self::Always => json!({"protect": "Always"}),
            Self::Audit => json!({"mode": "Audit"}),
            Self::Selected => json!({
                "referrers": [USER.with(json!({"when": "object.spec.active"}))],
                "references": [{"targets": chosen, "expression": "object.spec.?selected.orValue([])"}],
            }),
            Self::Leaks => json!({
                "protect": "Never",
                "deleteUnreferencedAfter": format!("{}s", LEAK_WAIT.as_secs()),
                "references": [{"targets": chosen, "paths": paths}],
            }),
        };
        self.policy_key().with(json!({"spec": merged(plain, particular)}))
    }

    fn target_kind(self) -> Kind {
        if self == Self::Hold { THING } else { SECRET }
    }
}

pub fn install(api: &Api) -> Result<()> {
    api.define(USER)?;
    api.define(THING)?;
    for lane in Lane::ALL {
        api.apply(&NAMESPACE.named(lane.name()).bare())?;
        api.apply(&lane.policy())?;
    }
    Ok(())
}
