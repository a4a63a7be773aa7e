//! Which cluster and namespace a command is aimed at, and the commands that it suggests there.

use std::path::PathBuf;

use clap::{Args, error::ErrorKind};

use crate::{
    api::{Key, Span},
    cluster::Cluster,
    shell::{arguments, quoted},
};

#[derive(Args)]
#[command(next_help_heading = "Cluster")]
pub struct Connection {
    /// The kubeconfig file [default: $KUBECONFIG, ~/.kube/config, then the Pod's own account]
    #[arg(long, global = true, value_name = "FILE")]
    kubeconfig: Option<PathBuf>,
    /// The kubeconfig context
    #[arg(long, global = true, value_name = "NAME")]
    context: Option<String>,
    /// The namespace to look in [default: the context's]
    #[arg(short, long, global = true, value_name = "NAME")]
    namespace: Option<String>,
}

pub struct Session {
    pub cluster: Cluster,
    pub namespace: String,
    /// A suggested command that lacked these would act on another cluster.
    flags: String,
}

impl Connection {
    /// For a command that acts on the whole cluster. Whoever passes `-n` expects it to touch less.
    pub async fn open_cluster_wide(self, command: &str) -> anyhow::Result<Session> {
        if self.namespace.is_some() {
            let usage = format!("`{command}` acts on every namespace, so it does not take --namespace\n");
            return Err(clap::Error::raw(ErrorKind::ArgumentConflict, usage).into());
        }
        self.open().await
    }

    pub async fn open(self) -> anyhow::Result<Session> {
        let kubeconfig = self.kubeconfig.iter().map(|path| format!(" --kubeconfig {}", quoted(path)));
        let context = self.context.iter().map(|name| format!(" --context {}", quoted(name)));
        let flags = kubeconfig.chain(context).collect();
        // These messages already include their causes.
        let cluster = Cluster::connect(self.kubeconfig, self.context).await;
        let cluster = cluster.map_err(|error| anyhow::anyhow!("{error}"))?;
        let namespace = self.namespace.filter(|name| !name.is_empty());
        let namespace = namespace.unwrap_or_else(|| cluster.default_namespace().to_owned());
        Ok(Session { cluster, namespace, flags })
    }
}

impl Session {
    pub fn span(&self, all_namespaces: bool) -> Span {
        if all_namespaces { Span::Cluster } else { Span::Namespace(self.namespace.as_str().into()) }
    }

    pub fn kubectl(&self, arguments: &str) -> String {
        format!("kubectl {arguments}{}", self.flags)
    }

    pub fn kubectl_on(&self, verb: &str, key: &Key) -> String {
        self.kubectl(&format!("{verb} {}", arguments(key)))
    }

    pub fn refguard_on(&self, verb: &str, key: &Key) -> String {
        format!("{} {verb} {}{}", program(), arguments(key), self.flags)
    }
}

/// The name under which kubectl finds a plugin.
pub const PLUGIN: &str = "kubectl-refguard";

pub fn is_plugin() -> bool {
    std::env::args_os().next().is_some_and(|path| PathBuf::from(path).file_stem() == Some(PLUGIN.as_ref()))
}

/// What the user typed to start this program.
pub fn program() -> &'static str {
    if is_plugin() { "kubectl refguard" } else { "refguard" }
}

#[cfg(test)]
mod tests {
    use std::process::Command;

    use super::*;
    use crate::cli::output::printable;

    #[test]
    fn a_shell_reads_a_quoted_name_back_unchanged() {
        for name in ["a:b", "it's \"x\"", "$(echo x) `y` \\ *", "one\ntwo\u{1b}[2J'", "é\u{202e}"] {
            let script = format!("printf %s {}", quoted(name));
            assert_eq!(printable(&script), script);
            assert_eq!(Command::new("bash").args(["-c", &script]).output().unwrap().stdout, name.as_bytes());
        }
    }
}
