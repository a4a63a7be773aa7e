//! Finds credentials as kubectl does.
//!
//! kube's `Config::infer` does not fit. It stops at a missing file in `KUBECONFIG`, and takes any fault
//! in a kubeconfig as leave to use the Pod's account, which may be for another cluster.

use std::{env, path::PathBuf};

use kube::{
    Config,
    config::{KubeConfigOptions, Kubeconfig},
};

use super::ConnectError;

pub(super) async fn find(file: Option<PathBuf>, context: Option<String>) -> Result<Config, ConnectError> {
    let files = file.map_or_else(usual_files, |file| vec![file]);
    if files.is_empty() {
        let is_in_a_pod = env::var_os("KUBERNETES_SERVICE_HOST").is_some();
        return if is_in_a_pod && context.is_none() {
            Ok(Config::incluster()?)
        } else {
            Err(ConnectError::Nothing)
        };
    }
    let merged =
        files.iter().try_fold(Kubeconfig::default(), |all, it| all.merge(Kubeconfig::read_from(it)?))?;
    let options = KubeConfigOptions { context, ..KubeConfigOptions::default() };
    Ok(Config::from_custom_kubeconfig(merged, &options).await?)
}

fn usual_files() -> Vec<PathBuf> {
    let mut files: Vec<_> = match env::var_os("KUBECONFIG").filter(|list| !list.is_empty()) {
        Some(list) => env::split_paths(&list).collect(),
        None => env::home_dir().iter().map(|home| home.join(".kube/config")).collect(),
    };
    files.retain(|file| file.exists());
    files
}
