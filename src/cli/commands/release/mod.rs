//! `refguard release`: takes refguard's marks off one object, or off everything.

mod all;
mod unmark;

use std::process::ExitCode;

use clap::Args;

use self::unmark::{action, unmark};

use crate::cli::{
    change::{Consent, Outcome},
    object::{Object, Typed},
    output::Output,
    read::{Spotter, existing},
    session::{Connection, Session},
};

/// Remove refguard's finalizers from one object, or from all
#[derive(Args)]
#[command(after_help = "Examples:
  refguard release secret/db -n shop   # also sets refguard.io/skip, so that it stays unprotected
  refguard release --all --dry-run     # after the operator is gone")]
pub struct Command {
    #[command(flatten)]
    object: Object,
    /// Remove each mark of refguard's in the cluster. Stop the operator first
    #[arg(long, conflicts_with = "object")]
    all: bool,
    /// With --all, also release held objects, which completes their deletion
    #[arg(long, requires = "all", conflicts_with = "object")]
    force: bool,
    #[command(flatten)]
    consent: Consent,
    #[command(flatten)]
    output: Output,
}

impl Command {
    pub async fn execute(self, connection: Connection) -> anyhow::Result<ExitCode> {
        let outcome = if self.all {
            let session = connection.open_cluster_wide("release --all").await?;
            all::release(&session, &self.consent, self.force).await?
        } else {
            let typed = self.object.parse()?;
            self.release_one(&connection.open().await?, &typed).await?
        };
        self.output.show(&outcome)
    }

    /// It reads no policy, so that it works when nothing else does.
    async fn release_one(&self, session: &Session, typed: &Typed<'_>) -> anyhow::Result<Outcome> {
        let (resource, key) = typed.resolve(session, &session.cluster.catalog([].into()).await?)?;
        let resource = session.cluster.as_stored(resource).await?;
        let sighting = existing(&session.cluster, &Spotter::of(resource), &key).await?;
        let mut outcome = self.consent.outcome();
        if !unmark::is_marked(&sighting.record) && (sighting.record.skip || sighting.record.is_terminating())
        {
            return Ok(outcome);
        }
        self.consent.ask(&if sighting.record.is_terminating() {
            format!("{key} is Terminating, and will be gone for good even if it is in use. Release it?")
        } else {
            format!(
                "{key} will stay unprotected until its annotation refguard.io/skip is removed. Release it?"
            )
        })?;
        if !self.consent.dry_run {
            unmark(&session.cluster, &sighting, true).await?;
        }
        outcome.add(&key, action(&sighting.record));
        Ok(outcome)
    }
}
