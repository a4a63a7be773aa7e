//! The answer of `check`, as data and as text.

use console::style;
use itertools::Itertools;
use serde::Serialize;

use crate::{
    api::Mode,
    cli::output::{Named, Report, SHOWN, count, more},
};

#[derive(Default, Serialize)]
pub struct Findings {
    /// Those that are valid.
    pub policies: Vec<Checked>,
    /// Sorted by effect. Absent if there was no preview.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub changes: Option<Vec<Change>>,
    pub warnings: Vec<String>,
    pub problems: Vec<String>,
}

#[derive(Serialize)]
pub struct Checked {
    pub name: String,
    pub place: String,
    pub mode: Mode,
    pub standing: Standing,
    #[serde(flatten)]
    pub counts: Option<Tally>,
}

/// How a policy compares with the cluster's of the same name.
#[derive(Clone, Copy, Serialize)]
pub enum Standing {
    Offline,
    New,
    Changed,
    Unchanged,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Tally {
    pub referrers: u32,
    pub dangling: u32,
    /// These two are for Audit, which changes nothing.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub would_protect: Option<u32>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub would_delete: Option<u32>,
}

#[derive(Serialize)]
pub struct Change {
    pub effect: Effect,
    pub object: Named,
}

/// The gravest first.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub enum Effect {
    CompleteDeletion,
    Delete,
    Release,
    StopDenying,
    Deny,
    Protect,
}

impl Effect {
    fn is_final(self) -> bool {
        self <= Self::Delete
    }

    fn heading(self, number: usize) -> String {
        let objects = count(number, "object");
        let text = match self {
            Self::CompleteDeletion => format!("Would complete the pending deletion of {objects}:"),
            Self::Delete => format!("Would delete {objects}, if still unreferenced after the wait:"),
            Self::Release => format!("Would stop protecting {objects}:"),
            Self::StopDenying => format!("Would hold deletes of {objects}, and no longer refuse them:"),
            Self::Deny => format!("Would refuse deletes of {objects}:"),
            Self::Protect => format!("Would protect {objects}:"),
        };
        if self.is_final() { style(text).red().bold().to_string() } else { text }
    }
}

impl Checked {
    fn line(&self) -> String {
        let standing = match self.standing {
            Standing::Offline => "valid, as far as can be told offline",
            Standing::New => "valid and new",
            Standing::Changed => "valid and changed",
            Standing::Unchanged => "valid and unchanged",
        };
        let counts = self.counts.as_ref().map(|it| {
            let audit = it.would_protect.map(|protect| {
                let delete = it.would_delete.map_or_default(|delete| format!(" and delete {delete}"));
                format!(". If enforced, it would protect {}{delete}", count(protect as usize, "object"))
            });
            let (referrers, dangling) =
                (count(it.referrers as usize, "referrer"), count(it.dangling as usize, "dangling reference"));
            format!(": {referrers}, {dangling}{}", audit.unwrap_or_default())
        });
        format!("{}: policy {} is {standing}{}", self.place, self.name, counts.unwrap_or_default())
    }
}

impl Report for Findings {
    fn lines(&self) -> Vec<String> {
        let mut lines = self.policies.iter().map(Checked::line).collect_vec();
        let Some(changes) = &self.changes else { return lines };
        if changes.is_empty() {
            lines.push("\nNo object would change.".to_owned());
        }
        for alike in changes.chunk_by(|a, b| a.effect == b.effect) {
            let effect = alike[0].effect;
            lines.push(format!("\n{}", effect.heading(alike.len())));
            // What cannot be taken back is named in full.
            let shown = if effect.is_final() { alike.len() } else { SHOWN };
            lines.extend(alike.iter().take(shown).map(|change| format!("  {}", change.object)));
            lines.extend(more(alike.len()).filter(|_| !effect.is_final()).map(|more| format!("  {more}")));
        }
        lines
    }

    fn problems(&self) -> &[String] {
        &self.problems
    }
}
