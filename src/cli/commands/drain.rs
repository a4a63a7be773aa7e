//! `refguard drain`: has the running operator let go of everything, ahead of an uninstall.

use std::{process::ExitCode, sync::Arc, time::Duration};

use clap::Args;
use itertools::Itertools;
use k8s_openapi::api::{admissionregistration::v1::ValidatingAdmissionPolicyBinding, rbac::v1::ClusterRole};
use kube::{CustomResourceExt, ResourceExt};
use serde::de::IgnoredAny;
use tokio::time::{Instant, sleep};

use crate::{
    api::{Key, ReferencePolicy, Resource, Span},
    cli::{
        change::{Consent, Outcome},
        machinery::{is_machinery, remove},
        output::{Output, printable, say},
        read::{Home, View, policies},
        session::{Connection, Session},
    },
    cluster::{Call, Cluster, url},
    decide::{Verdict, cycle, decide},
    extract::Reader,
};

const POLL: Duration = Duration::from_millis(250);

/// Delete every policy, and wait until the operator has released everything
#[derive(Args)]
#[command(after_help = "If an object is held and still in use, nothing is deleted.

Examples:
  refguard drain --dry-run
  refguard drain --yes --remove-crd")]
pub struct Command {
    /// How long to wait for the operator
    #[arg(long, value_name = "DURATION", default_value = "5m", value_parser = duration)]
    timeout: Duration,
    /// Afterwards, delete the ReferencePolicy CRD
    #[arg(long)]
    remove_crd: bool,
    #[command(flatten)]
    consent: Consent,
    #[command(flatten)]
    output: Output,
}

fn duration(text: &str) -> Result<Duration, &'static str> {
    let parsed = text.parse::<kube::core::Duration>().ok().filter(|it| !it.is_negative());
    parsed.map(Duration::from).ok_or("expected a duration, such as 90s or 5m")
}

impl Command {
    pub async fn execute(self, connection: Connection) -> anyhow::Result<ExitCode> {
        let session = connection.open_cluster_wide("drain").await?;
        let mut outcome = self.consent.outcome();
        let policies = policies(&session.cluster).await?;
        let kind = Resource::of::<ReferencePolicy>().kind;
        let keys = policies.iter().map(|policy| Key::new(kind, "", &policy.name_any())).collect_vec();
        outcome.problems = obstacles(&session, policies).await?;
        if outcome.problems.is_empty() {
            if let Err(error) = self.drain(&session.cluster, &keys, &mut outcome).await {
                outcome.problems.push(format!("{error:#}"));
            }
        } else {
            outcome.problems.push("nothing was deleted; end those waits, and drain again".to_owned());
        }
        self.output.show(&outcome)
    }

    async fn drain(&self, cluster: &Cluster, keys: &[Key], outcome: &mut Outcome) -> anyhow::Result<()> {
        if !keys.is_empty() || self.remove_crd {
            let what = if self.remove_crd { "every policy, and the CRD," } else { "every policy" };
            self.consent
                .ask(&format!("Delete {what} at {}? Nothing will be protected any more.", cluster.server))?;
        }
        let (is_real, began) = (!self.consent.dry_run, Instant::now());
        for key in keys {
            if is_real {
                remove(cluster, Resource::of::<ReferencePolicy>(), key).await?;
            }
            outcome.add(key, "deleted");
        }
        if is_real {
            if !keys.is_empty() {
                say("Waiting for the operator to release everything.");
            }
            self.wait(began, async || leftover(cluster).await).await?;
        }
        if self.remove_crd {
            let [crds, _] = Resource::definitions();
            let key = Key::new(crds.kind, "", ReferencePolicy::crd_name());
            let left = async || match cluster.call::<IgnoredAny>(Call::get(url(crds, "", &key.name))).await {
                Ok(_) => Ok(Some(format!("{key} is still there"))),
                Err(error) if error.code() == Some(404) => Ok(None),
                Err(error) => Err(error.into()),
            };
            if left().await?.is_some() {
                if is_real {
                    remove(cluster, crds, &key).await?;
                    self.wait(began, left).await?;
                }
                outcome.add(&key, "deleted");
            }
        }
        Ok(())
    }

    /// A failed look is tried again, since the operator goes on regardless.
    async fn wait(
        &self,
        began: Instant,
        left: impl AsyncFn() -> anyhow::Result<Option<String>>,
    ) -> anyhow::Result<()> {
        while let Some(left) = left().await.unwrap_or_else(|error| Some(format!("{error:#}"))) {
            anyhow::ensure!(
                began.elapsed() < self.timeout,
                "after {:?}, {left}. Is the operator running? If it is gone for good, use `release --all`",
                self.timeout
            );
            sleep(POLL).await;
        }
        Ok(())
    }
}

/// Each held object that the operator would not release, and each reason why that cannot be told.
async fn obstacles(session: &Session, policies: Vec<ReferencePolicy>) -> anyhow::Result<Vec<String>> {
    let mut view = View::under(&session.cluster, &Home::default(), policies).await?;
    view.read_guarded().await;
    let held = view.index.targets(&Span::Cluster).filter(|(_, record)| record.is_held());
    let held = held.map(|(key, _)| key.clone()).sorted().collect_vec();
    view.read_upstream(held.clone()).await;
    let stuck = held.iter().filter_map(|key| {
        let cause = match decide(&view.index, key) {
            Verdict::Held if cycle(&view.index, key, view.index.target(key)?).is_none() => {
                format!("by {}", view.referrers(key).first()?.key)
            }
            Verdict::Paused(doubt) => format!("while {doubt}"),
            _ => return None,
        };
        Some(format!("{} is held {cause}; see `{}`", key, session.refguard_on("why", key)))
    });
    Ok(stuck.chain(view.unread()).collect())
}

/// The first thing that the operator has yet to clear away.
async fn leftover(cluster: &Cluster) -> anyhow::Result<Option<String>> {
    if let Some(policy) = policies(cluster).await?.first() {
        let ready = policy.condition("Ready").filter(|it| !it.message.is_empty());
        let status = ready.map(|it| printable(format!(" ({})", it.message)));
        return Ok(Some(format!(
            "policy {} is still there{}",
            policy.name_any(),
            status.unwrap_or_default()
        )));
    }
    for resource in [Resource::of::<ValidatingAdmissionPolicyBinding>(), Resource::of::<ClusterRole>()] {
        let listed = cluster.list_all(&Arc::new(Reader::bare(resource)), &Span::Cluster).await?;
        if let Some((key, _)) = listed.objects.iter().find(|(key, record)| is_machinery(key, record)) {
            return Ok(Some(format!("{key} has yet to be cleared")));
        }
    }
    Ok(None)
}
