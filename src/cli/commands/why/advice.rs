//! The commands that would end a wait, grouped by what they achieve.

use std::collections::BTreeMap;

use itertools::Itertools;
use serde::Serialize;

/// In the order of printing: from looking, to what cannot be taken back.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub enum Goal {
    Look,
    FindOperator,
    Cascade,
    RemoveReferrers,
    Keep,
    Force,
}

impl Goal {
    pub fn heading(self) -> &'static str {
        match self {
            Self::Look => "To look closer:",
            Self::FindOperator => "To see whether the operator is running:",
            Self::Cascade => "To delete it together with what it owns:",
            Self::RemoveReferrers => {
                "To let the deletion finish, point the referrers elsewhere or delete them:"
            }
            Self::Keep => "To take the deletion back:",
            Self::Force => "To complete the deletion now, whatever uses it:",
        }
    }
}

#[derive(Serialize)]
pub struct Step {
    pub goal: Goal,
    pub commands: Vec<String>,
}

#[derive(Default)]
pub struct Advice(BTreeMap<Goal, Vec<String>>);

impl Advice {
    pub fn add(&mut self, goal: Goal, command: String) {
        self.0.entry(goal).or_default().push(command);
    }

    pub fn finish(self) -> Vec<Step> {
        self.0
            .into_iter()
            .map(|(goal, all)| Step { goal, commands: all.into_iter().unique().collect() })
            .collect()
    }
}
