//! One module for each command, with its arguments, its work and its report.

mod check;
mod completion;
mod drain;
mod graph;
mod list;
mod manifests;
mod rbac;
mod release;
mod undelete;
mod why;

use std::process::ExitCode;

use clap::{CommandFactory, Subcommand};

use super::{Cli, session::Connection};
use crate::operator;

#[derive(Subcommand)]
pub enum Command {
    Run(operator::Options),
    Why(why::Command),
    List(list::Command),
    Graph(graph::Command),
    Undelete(undelete::Command),
    Release(release::Command),
    Check(check::Command),
    Rbac(rbac::Command),
    Manifests(manifests::Command),
    Drain(drain::Command),
    Completion(completion::Command),
}

impl Command {
    pub async fn execute(self, connection: Connection) -> anyhow::Result<ExitCode> {
        match self {
            Self::Run(options) => {
                let session = connection.open_cluster_wide("run").await?;
                operator::run(session.cluster, options).await.map(|()| ExitCode::SUCCESS)
            }
            Self::Why(command) => command.execute(connection).await,
            Self::List(command) => command.execute(connection).await,
            Self::Graph(command) => command.execute(connection).await,
            Self::Undelete(command) => command.execute(connection).await,
            Self::Release(command) => command.execute(connection).await,
            Self::Check(command) => command.execute(connection).await,
            Self::Rbac(command) => command.execute(connection).await,
            Self::Manifests(command) => command.execute(),
            Self::Drain(command) => command.execute(connection).await,
            Self::Completion(command) => command.execute(Cli::command()),
        }
    }
}
