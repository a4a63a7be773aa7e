//! Pinned Kubernetes binaries, fetched on first use and cached.

#[cfg(test)]
mod tests;

use std::{
    env,
    fs::{self, File, Permissions},
    os::unix::fs::PermissionsExt,
    path::{Path, PathBuf},
    process::Command,
};

use anyhow::{Context, Result, ensure};

use crate::Output;

const KUBERNETES: &str = "1.34.3";
const ETCD: &str = "3.4.16";
const HELM: &str = "4.2.0";

#[derive(Clone, Copy, Debug)]
pub enum Tool {
    Etcd,
    ApiServer,
    ControllerManager,
    Kubectl,
    Helm,
}

impl Tool {
    /// The binary in `REFGUARD_KUBE_BIN` if that folder is named, and otherwise in the cache.
    pub fn path(self) -> Result<PathBuf> {
        let Some(folder) = env::var_os("REFGUARD_KUBE_BIN") else { return Cache::from_env()?.get(self) };
        let path = Path::new(&folder).join(self.name());
        path.canonicalize()
            .with_context(|| format!("REFGUARD_KUBE_BIN is set, but has no {}", path.display()))
    }

    fn name(self) -> &'static str {
        match self {
            Self::Etcd => "etcd",
            Self::ApiServer => "kube-apiserver",
            Self::ControllerManager => "kube-controller-manager",
            Self::Kubectl => "kubectl",
            Self::Helm => "helm",
        }
    }

    fn conda_package(self) -> &'static str {
        match self {
            Self::Etcd => "etcd",
            Self::ApiServer | Self::ControllerManager => "kubernetes-server",
            Self::Kubectl => "kubernetes-client",
            Self::Helm => "kubernetes-helm",
        }
    }
}

enum Source {
    CondaForge,
    /// Base URLs of each project's own releases.
    Releases {
        kubernetes: String,
        etcd: String,
        helm: String,
    },
}

struct Cache {
    dir: PathBuf,
    /// `1.34.3`, or `1.34` for the newest patch release at the time of the first fetch.
    kubernetes: String,
    source: Source,
}

impl Cache {
    fn from_env() -> Result<Self> {
        let base = env::var_os("XDG_CACHE_HOME").map(PathBuf::from);
        let base = base.or_else(|| Some(env::home_dir()?.join(".cache"))).context("set XDG_CACHE_HOME")?;
        let version = env::var("REFGUARD_KUBE_VERSION").unwrap_or_else(|_| KUBERNETES.into());
        let path = env::var_os("PATH").unwrap_or_default();
        let source = if env::split_paths(&path).any(|folder| folder.join("micromamba").is_file()) {
            Source::CondaForge
        } else {
            Source::Releases {
                kubernetes: "https://dl.k8s.io/release".into(),
                etcd: "https://github.com/etcd-io/etcd/releases/download".into(),
                helm: "https://get.helm.sh".into(),
            }
        };
        Ok(Self { dir: base.join("refguard"), kubernetes: version.trim_start_matches('v').into(), source })
    }

    /// Fetches the tool unless it is cached. Any number of threads and processes may ask at once.
    fn get(&self, tool: Tool) -> Result<PathBuf> {
        let name = tool.name();
        let version = match tool {
            Tool::Etcd => ETCD,
            Tool::Helm => HELM,
            _ => &self.kubernetes,
        };
        let folder = self.dir.join(format!("{name}-{version}"));
        let path = folder.join(name);
        if path.exists() {
            return Ok(path);
        }
        fs::create_dir_all(&folder).with_context(|| format!("creating {}", folder.display()))?;
        let lock = File::create(self.dir.join("lock"))?;
        lock.lock()?;
        if !path.exists() {
            eprintln!("Fetching {name} {version} into {}", self.dir.display());
            let scratch = tempfile::tempdir_in(&self.dir)?;
            let fetched = self.fetch(tool, version, scratch.path()).with_context(|| {
                format!("fetching {name} {version}; or name a folder that has it in REFGUARD_KUBE_BIN")
            })?;
            fs::set_permissions(&fetched, Permissions::from_mode(0o755))?;
            // The name appears only once the file is whole and verified.
            fs::rename(fetched, &path)?;
        }
        Ok(path)
    }

    fn fetch(&self, tool: Tool, version: &str, scratch: &Path) -> Result<PathBuf> {
        let name = tool.name();
        let Source::Releases { kubernetes, etcd, helm } = &self.source else {
            let prefix = scratch.join("env");
            let mut create = Command::new("micromamba");
            create.args([
                "create",
                "--yes",
                "--quiet",
                "--no-deps",
                "--override-channels",
                "-c",
                "conda-forge",
            ]);
            Output::of(create.arg("-p").arg(&prefix).arg(format!("{}={version}", tool.conda_package())))
                .ok()?;
            return Ok(prefix.join("bin").join(name));
        };
        let arch = go_arch();
        let file = scratch.join("download");
        let (url, sums) = match tool {
            Tool::Etcd => (
                format!("{etcd}/v{version}/etcd-v{version}-linux-{arch}.tar.gz"),
                format!("{etcd}/v{version}/SHA256SUMS"),
            ),
            Tool::Helm => {
                let url = format!("{helm}/helm-v{version}-linux-{arch}.tar.gz");
                (url.clone(), url + ".sha256sum")
            }
            _ => {
                let tag = match version.split('.').count() {
                    2 => Output::of(&mut curl(&format!("{kubernetes}/stable-{version}.txt"))).ok()?,
                    _ => format!("v{version}"),
                };
                let url = format!("{kubernetes}/{}/bin/linux/{arch}/{name}", tag.trim());
                download(&url, &format!("{url}.sha256"), &file)?;
                return Ok(file);
            }
        };
        download(&url, &sums, &file)?;
        Output::of(
            Command::new("tar").args(["--strip-components=1", "-xzf", "download"]).current_dir(scratch),
        )
        .ok()?;
        Ok(scratch.join(name))
    }
}

/// This machine's architecture as Go programs name it.
pub(crate) fn go_arch() -> &'static str {
    match env::consts::ARCH {
        "x86_64" => "amd64",
        "aarch64" => "arm64",
        other => other,
    }
}

fn curl(url: &str) -> Command {
    let mut curl = Command::new("curl");
    curl.args(["--fail", "--silent", "--show-error", "--location", "--connect-timeout", "20", url]);
    curl
}

/// `sums` serves either a bare SHA-256 digest or lines of `DIGEST  FILE`.
fn download(url: &str, sums: &str, to: &Path) -> Result<()> {
    Output::of(curl(url).arg("--output").arg(to)).ok()?;
    let published = Output::of(&mut curl(sums)).ok()?;
    let expected = published.lines().find_map(|line| match line.split_whitespace().collect::<Vec<_>>()[..] {
        [digest] => Some(digest),
        [digest, file] if url.ends_with(file) => Some(digest),
        _ => None,
    });
    let expected = expected.with_context(|| format!("{sums} has no checksum for {url}"))?;
    let actual = Output::of(Command::new("sha256sum").arg(to)).ok()?;
    ensure!(actual.split(' ').next() == Some(expected), "{url} does not match its checksum in {sums}");
    Ok(())
}

/// The `refguard` that Cargo built together with the running example.
pub fn built_refguard() -> Result<PathBuf> {
    let path = env::current_exe()?.with_file_name("../refguard");
    path.canonicalize().with_context(|| format!("{} is missing: run `cargo build`", path.display()))
}
