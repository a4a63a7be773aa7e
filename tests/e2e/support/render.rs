//! What the chart and a kustomization would install. Neither needs a cluster.

use std::path::Path;

use testbed::{Output, Sandbox, binaries::Tool};

use super::{OWN_NAMESPACE, shipped};

fn render(tool: Tool, args: &[&str]) -> Output {
    Output::of(Sandbox::new().unwrap().command(tool.path().unwrap()).args(args))
}

pub fn chart(flags: &[&str]) -> Output {
    let template =
        ["template", "refguard", &shipped("config/chart"), "-n", OWN_NAMESPACE, "--kube-version=1.30.0"];
    render(Tool::Helm, &[&template, flags].concat())
}

pub fn kustomize(folder: &Path) -> Output {
    render(Tool::Kubectl, &["kustomize", folder.to_str().unwrap()])
}
