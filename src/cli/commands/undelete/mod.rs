//! `refguard undelete`: replaces a held object with a live copy.
//!
//! Kubernetes cannot clear a `deletionTimestamp`, so the object must go and be created again.
//! Before it goes, the copy is on disk and the API server has accepted it in a dry run.

mod copy;
mod objections;
mod swap;

use std::{path::PathBuf, process::ExitCode};

use anyhow::ensure;
use clap::Args;
pub use objections::plain_harms;

use self::{copy::Replacement, swap::Swap};

use crate::cli::{
    change::Consent,
    object::Object,
    output::Output,
    read::{Spotter, existing},
    session::Connection,
};

/// Replace a held object with a live copy
#[derive(Args)]
#[command(mut_arg("object", |arg| arg.required(true)))]
#[command(
    after_help = "The copy has a new uid, and the name is free for a moment. Where that would do harm, \
undelete refuses.

Examples:
  refguard undelete secret/db -n shop
  refguard undelete secret/db -n shop -f rotated.yaml"
)]
pub struct Command {
    #[command(flatten)]
    object: Object,
    /// Take the new content from this file or folder, or from stdin if it is -
    #[arg(short, long, value_name = "FILE")]
    filename: Option<PathBuf>,
    /// Where to keep a copy until the object is back
    #[arg(long, value_name = "FOLDER", default_value = ".")]
    save_in: PathBuf,
    /// Go on although kinds that you cannot list may depend on the object
    #[arg(long)]
    ignore_unreadable: bool,
    #[command(flatten)]
    consent: Consent,
    #[command(flatten)]
    output: Output,
}

impl Command {
    pub async fn execute(self, connection: Connection) -> anyhow::Result<ExitCode> {
        let typed = self.object.parse()?;
        let session = connection.open().await?;
        let catalog = session.cluster.catalog([].into()).await?;
        let (resource, key) = typed.resolve(&session, &catalog)?;
        let resource = session.cluster.as_stored(resource).await?;
        let held = existing(&session.cluster, &Spotter::of(resource), &key).await?;
        ensure!(held.record.is_terminating(), "{key} has not been deleted, so there is nothing to take back");
        ensure!(
            held.record.is_held(),
            "refguard does not hold {key}; see `{}`",
            session.refguard_on("why", &key)
        );
        let replacement =
            self.filename.as_deref().map(|path| Replacement::read(path, &key, &catalog)).transpose()?;

        let review = objections::review(&session, &catalog, &held).await;
        let mut outcome = self.consent.outcome();
        outcome.problems = review.harms.iter().map(|harm| format!("cannot undelete {key}: {harm}")).collect();
        if outcome.problems.is_empty() && !review.unknowns.is_empty() && !self.ignore_unreadable {
            outcome.problems = review.unknowns;
            let advice = "something unread may depend on it; if you know better, pass --ignore-unreadable";
            outcome.problems.push(format!("cannot undelete {key}: {advice}"));
        }
        if outcome.problems.is_empty() {
            let swap = Swap { session: &session, held: &held, replacement, marks: review.marks };
            swap.rehearse().await?;
            self.consent
                .ask(&format!("{key} will be absent for a moment, and get a new uid. Replace it?"))?;
            if !self.consent.dry_run {
                swap.perform(&self.save_in).await?;
            }
            outcome.add(&key, "undeleted");
        }
        self.output.show(&outcome)
    }
}
