//! `refguard check`: the operator's own validation of files, and a preview of applying them.

mod preview;
mod report;
mod rights;

use std::{process::ExitCode, time::Duration};

use clap::Args;
use kube::ResourceExt;

use self::{
    report::{Checked, Findings, Standing},
    rights::Rights,
};
use crate::{
    api::{Reason, ReferencePolicy},
    cli::{
        files::{Contents, Document, Files, Source},
        output::{Output, warn},
        read::{Home, View, policies},
        session::Connection,
    },
    cluster::Cluster,
    compile::{Catalog, Compiled, compile},
};

/// A new CRD's schema is published a moment after the CRD is established.
const SCHEMA_ATTEMPTS: usize = 20;
const SCHEMA_POLL: Duration = Duration::from_millis(250);

/// Validate policies, and preview what applying them would change
#[derive(Args)]
#[command(
    after_help = "It fails if a policy is wrong, or if applying it would complete a deletion that is waiting.

Examples:
  refguard check -f policy.yaml
  refguard check --offline -f policies/     # in CI"
)]
pub struct Command {
    #[command(flatten)]
    files: Files,
    /// Use no cluster. Kinds, and the fields that paths name, then go unchecked
    #[arg(long)]
    offline: bool,
    #[command(flatten)]
    output: Output,
    #[command(flatten)]
    home: Home,
}

impl Command {
    pub async fn execute(self, connection: Connection) -> anyhow::Result<ExitCode> {
        let Contents { sources, faults, others } = self.files.read()?;
        let mut findings = Findings { problems: faults, ..Findings::default() };
        if self.offline || sources.is_empty() {
            let catalog = Catalog::assumed(sources.iter().map(|source| &source.policy.spec));
            for source in &sources {
                findings.add(source, &compile(&source.policy, &catalog, None), Standing::Offline);
            }
        } else {
            let advice = |error| anyhow::anyhow!("{error:#}; to check without a cluster, pass --offline");
            self.against_cluster(connection, &sources, &others, &mut findings).await.map_err(advice)?;
        }
        findings.warnings.iter().for_each(warn);
        self.output.show(&findings)
    }

    async fn against_cluster(
        &self,
        connection: Connection,
        sources: &[Source],
        others: &[Document],
        findings: &mut Findings,
    ) -> anyhow::Result<()> {
        let cluster = connection.open().await?.cluster;
        let mut stored = policies(&cluster).await?;
        let (mut applied, standings): (Vec<_>, Vec<_>) =
            sources.iter().map(|it| as_applied(&it.policy, &mut stored)).unzip();
        applied.extend(stored);
        let mut view = View::under(&cluster, &self.home, applied.clone()).await?;
        for _ in 0..SCHEMA_ATTEMPTS {
            let mut problems = view.compiled.iter().take(sources.len()).flat_map(|(_, it)| &it.problems);
            if !problems.any(|problem| problem.reason == Reason::Reconciling) {
                break;
            }
            tokio::time::sleep(SCHEMA_POLL).await;
            view = View::under(&cluster, &self.home, applied.clone()).await?;
        }
        for ((source, (_, compiled)), standing) in sources.iter().zip(&view.compiled).zip(standings) {
            findings.add(source, compiled, standing);
        }
        if findings.problems.is_empty() {
            findings.warnings.extend(lacking_rights(&cluster, &view.compiled[..sources.len()], others).await);
            preview::run(&mut view, findings).await;
        }
        Ok(())
    }
}

/// A warning for each policy that the operator would find `Forbidden`.
async fn lacking_rights(
    cluster: &Cluster,
    policies: &[(ReferencePolicy, Compiled)],
    others: &[Document],
) -> Vec<String> {
    let rights = match Rights::after(cluster, others).await {
        Ok(rights) => rights,
        Err(error) => return vec![format!("the operator's rights were not reviewed: {error}")],
    };
    let warnings = policies.iter().filter_map(|(policy, compiled)| {
        let lacking = Some(rights.as_ref()?.lacking(policy, compiled)).filter(|it| !it.is_empty())?;
        Some(format!(
            "policy {}: no role, in the cluster or in these files, gives the operator all that it needs on `{}`; \
             `refguard rbac -f FILE` prints one",
            policy.name_any(),
            lacking.join("`, `")
        ))
    });
    warnings.collect()
}

/// The policy as it would be stored, with the history of the one that it takes out of `stored`.
fn as_applied(written: &ReferencePolicy, stored: &mut Vec<ReferencePolicy>) -> (ReferencePolicy, Standing) {
    let mut policy = ReferencePolicy::new(&written.name_any(), written.spec.clone());
    let Some(old) = stored.extract_if(.., |old| old.metadata.name == written.metadata.name).next() else {
        return (policy, Standing::New);
    };
    policy.status = old.status;
    policy.metadata.deletion_timestamp = old.metadata.deletion_timestamp;
    let standing = if old.spec == policy.spec { Standing::Unchanged } else { Standing::Changed };
    (policy, standing)
}

impl Findings {
    fn add(&mut self, source: &Source, compiled: &Compiled, standing: Standing) {
        self.problems.extend(compiled.problems.iter().map(|problem| source.locate(problem)));
        self.warnings
            .extend(compiled.warnings.iter().chain(&compiled.hints).map(|warning| source.locate(warning)));
        if compiled.problems.is_empty() {
            let (name, place, mode) =
                (source.policy.name_any(), source.document.place(""), source.policy.spec.mode);
            self.policies.push(Checked { name, place, mode, standing, counts: None });
        }
    }
}
