//! The answer of `why`, as data and as a tree.

use console::style;
use k8s_openapi::jiff::Timestamp;
use serde::Serialize;

use super::advice::Step;
use crate::{
    api::{Key, Name},
    cli::output::{Named, Report, SHOWN, State, age, more, printable},
    extract::Record,
};

#[derive(Serialize)]
pub struct Explanation {
    #[serde(flatten)]
    pub subject: Node,
    /// What is Terminating in a namespace.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub contents: Vec<Node>,
    pub advice: Vec<Step>,
    pub problems: Vec<String>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Node {
    object: Named,
    pub state: State,
    #[serde(skip_serializing_if = "Option::is_none")]
    deleted_at: Option<Timestamp>,
    pub notes: Vec<String>,
    pub referrers: Vec<Branch>,
}

#[derive(Serialize)]
pub struct Branch {
    #[serde(flatten)]
    pub node: Node,
    pub field: String,
    pub policy: Name,
    /// Not so under a policy that writes no finalizers.
    pub holds: bool,
}

impl Node {
    pub fn of(key: &Key, record: &Record) -> Self {
        let deleted_at = record.deletion.map(|deletion| deletion.at);
        Self {
            object: key.into(),
            state: State::of(record),
            deleted_at,
            notes: Vec::new(),
            referrers: Vec::new(),
        }
    }

    fn standing(&self) -> String {
        let word = match self.state {
            State::Unprotected => "not protected",
            State::Protected => "protected",
            State::Held => "held",
            State::Terminating => "Terminating",
        };
        // During a grace period the timestamp is its end.
        let since =
            self.deleted_at.filter(|at| *at <= Timestamp::now()).map(|at| format!(" for {}", age(at)));
        self.state.paint(format!("{word}{}", since.unwrap_or_default())).to_string()
    }

    fn draw_as_subject(&self, lines: &mut Vec<String>) {
        let verb = if self.deleted_at.is_some_and(|at| at <= Timestamp::now()) { "has been" } else { "is" };
        lines.push(format!("{} {verb} {}", style(&self.object).bold(), self.standing()));
        self.draw_below("", lines);
    }

    fn draw_below(&self, margin: &str, lines: &mut Vec<String>) {
        let stem = if self.referrers.is_empty() { "  " } else { "│ " };
        lines.extend(self.notes.iter().map(|note| format!("{margin}{stem}{note}")));
        for (number, branch) in self.referrers.iter().enumerate().take(SHOWN) {
            let (joint, stem) =
                if number + 1 == self.referrers.len() { ("└─", "   ") } else { ("├─", "│  ") };
            lines.push(format!("{margin}{joint} {}", branch.title()));
            branch.node.draw_below(&format!("{margin}{stem}"), lines);
        }
        lines.extend(more(self.referrers.len()).map(|more| format!("{margin}└─ {more}")));
    }
}

impl Branch {
    fn title(&self) -> String {
        let standing = match self.node.state {
            State::Unprotected => String::new(),
            _ => format!(", {},", self.node.standing()),
        };
        let place =
            if self.field == "expression" { "by an expression".into() } else { format!("at {}", self.field) };
        let policy =
            format!("(policy {}{})", self.policy, if self.holds { "" } else { ", which holds nothing" });
        format!(
            "{}{standing} uses it {} {}",
            style(&self.node.object).bold(),
            printable(place),
            style(policy).dim()
        )
    }
}

impl Report for Explanation {
    fn lines(&self) -> Vec<String> {
        let mut lines = Vec::new();
        self.subject.draw_as_subject(&mut lines);
        for node in self.contents.iter().take(SHOWN) {
            lines.push(String::new());
            node.draw_as_subject(&mut lines);
        }
        lines.extend(more(self.contents.len()).map(|more| format!("\n{more}")));
        lines.extend((!self.advice.is_empty()).then(String::new));
        for step in &self.advice {
            lines.push(step.goal.heading().to_owned());
            lines.extend(step.commands.iter().take(SHOWN).map(|command| format!("  {command}")));
            lines.extend(more(step.commands.len()).map(|more| format!("  # {more}")));
        }
        lines
    }

    fn problems(&self) -> &[String] {
        &self.problems
    }
}
