//! `refguard manifests`: the YAML that is built in, so that a binary needs no checkout.

use std::process::ExitCode;

use clap::{Args, builder::PossibleValuesParser};

use crate::cli::output::print;

macro_rules! preset {
    ($name:literal) => {
        ($name, include_str!(concat!("../../../config/policies/", $name, ".yaml")))
    };
}

const MANIFESTS: [(&str, &str); 10] = [
    ("crd", include_str!("../../../crds/referencepolicies.yaml")),
    ("admission", include_str!("../../../config/admission/policies.yaml")),
    preset!("workloads"),
    preset!("ingress"),
    preset!("storage"),
    preset!("gateway-api"),
    preset!("cert-manager"),
    preset!("flux"),
    preset!("knative-eventing"),
    preset!("strimzi"),
];

/// Print the CRD, the admission policies, or a preset
#[derive(Args)]
#[command(after_help = "Examples:
  refguard manifests crd | kubectl apply -f -
  refguard manifests workloads | kubectl apply -f -")]
pub struct Command {
    /// What to print
    #[arg(value_parser = PossibleValuesParser::new(MANIFESTS.map(|(name, _)| name)))]
    name: String,
}

impl Command {
    pub fn execute(self) -> anyhow::Result<ExitCode> {
        let mut chosen = MANIFESTS.iter().filter(|(name, _)| *name == self.name);
        chosen.try_for_each(|(_, text)| print(text))?;
        Ok(ExitCode::SUCCESS)
    }
}
