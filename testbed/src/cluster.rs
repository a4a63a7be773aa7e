//! A real control plane on loopback: etcd, kube-apiserver and, on request, kube-controller-manager.

use std::{
    collections::BTreeMap,
    fmt::Write,
    fs,
    net::TcpStream,
    path::{Path, PathBuf},
    process::Command,
    slice::from_ref,
    sync::Mutex,
};

use anyhow::{Context, Result, ensure};
use kube::config::{KubeConfigOptions, Kubeconfig};
use serde_json::{Value, json};

use crate::{
    Api, Output, Port, Process, RUNTIME, Sandbox, Signal,
    binaries::{Tool, go_arch},
    eventually,
    objects::{CLUSTER_ROLE, CLUSTER_ROLE_BINDING, NAMESPACE, OWN_NAMESPACE, POLICY, items, merged},
};

/// One user for each replica, both in the group `refguard`. They start with no rights.
pub const OPERATOR_USERS: [&str; 2] = ["refguard", "refguard-2"];
/// An ordinary user, in the group of the same name. It starts with no rights.
pub const TENANT: &str = "tenant";
const ADMIN: &str = "admin";
const CONTROLLER_MANAGER: &str = "controller-manager";

/// Each user and its group.
const USERS: [(&str, &str); 5] = [
    (ADMIN, "system:masters"),
    (CONTROLLER_MANAGER, "system:masters"),
    (OPERATOR_USERS[0], "refguard"),
    (OPERATOR_USERS[1], "refguard"),
    (TENANT, TENANT),
];

#[derive(Clone, Default)]
pub struct Options {
    /// Log the requests of the operator's users and of the controller manager: see [`Cluster::audit`].
    pub audit: bool,
    /// Let etcd wait for the disk, as in production. No test needs that.
    pub fsync: bool,
    pub api_server_flags: Vec<String>,
}

pub struct Cluster {
    /// The administrator's client.
    pub api: Api,
    etcd: Mutex<Process>,
    api_server: Mutex<Process>,
    // Last, so that the processes are gone before their folder is.
    site: Site,
}

/// What stays the same across restarts.
struct Site {
    options: Options,
    etcd_port: Port,
    api_port: Port,
    tokens: BTreeMap<&'static str, String>,
    sandbox: Sandbox,
}

impl Cluster {
    pub fn start(options: Options) -> Result<Self> {
        let site = Site::new(options)?;
        let etcd = site.start_etcd()?;
        let api_server = site.start_api_server()?;
        let api = connect(&site.kubeconfig(ADMIN))?;
        eventually("the default namespace exists", || {
            api.get(&NAMESPACE.named("default"))?.context("not yet")
        })?;
        api.namespace("default")?;
        Ok(Self { api, etcd: Mutex::new(etcd), api_server: Mutex::new(api_server), site })
    }

    /// The folder and process group of this cluster. Its commands run as the administrator.
    pub fn sandbox(&self) -> &Sandbox {
        &self.site.sandbox
    }

    /// The administrator's kubeconfig.
    pub fn kubeconfig(&self) -> PathBuf {
        self.site.kubeconfig(ADMIN)
    }

    /// The kubeconfig of one of [`OPERATOR_USERS`] or of [`TENANT`].
    pub fn kubeconfig_of(&self, user: &str) -> PathBuf {
        self.site.kubeconfig(user)
    }

    /// A kubeconfig like the administrator's, with these fields laid over its `cluster` and its `user`.
    pub fn altered_kubeconfig(&self, name: &str, cluster: Value, user: Value) -> Result<PathBuf> {
        let path = self.site.kubeconfig(name);
        let user = merged(self.site.credentials(ADMIN), user);
        write_kubeconfig(&path, &merged(self.site.server(), cluster), &user)?;
        Ok(path)
    }

    pub fn api_of(&self, user: &str) -> Result<Api> {
        connect(&self.kubeconfig_of(user))
    }

    /// kubectl or helm, aimed at this cluster.
    pub fn tool(&self, tool: Tool) -> Result<Command> {
        Ok(self.sandbox().command(tool.path()?))
    }

    /// Runs kubectl, which may fail.
    pub fn try_kubectl(&self, args: &[&str]) -> Result<Output> {
        Ok(Output::of(self.tool(Tool::Kubectl)?.args(args)))
    }

    /// Applies YAML documents server-side.
    pub fn apply_yaml(&self, yaml: &str) -> Result<String> {
        let args = ["apply", "--server-side", "--force-conflicts", "--validate=false", "-f", "-"];
        Output::with_input(self.tool(Tool::Kubectl)?.args(args), yaml).ok()
    }

    /// Applies what `refguard manifests NAME` prints.
    pub fn apply_manifest(&self, refguard: &Path, name: &str) -> Result<()> {
        self.apply_yaml(&Output::of(self.sandbox().command(refguard).args(["manifests", name])).ok()?)?;
        if name == "crd" { self.api.established(&POLICY.crd_key()) } else { Ok(()) }
    }

    /// Installs the CRD and lets the operator's users do anything. [`Self::grant`] narrows that.
    pub fn install(&self, refguard: &Path) -> Result<()> {
        self.grant("refguard", &json!([{"apiGroups": ["*"], "resources": ["*"], "verbs": ["*"]}]))?;
        self.api.namespace(OWN_NAMESPACE)?;
        self.apply_manifest(refguard, "crd")
    }

    /// Replaces the rules of the group `refguard` or `tenant`, and waits until the new ones alone are in force.
    pub fn grant(&self, group: &str, rules: &Value) -> Result<()> {
        // The authorizer takes in a role whole, so a right that only this version has vouches for the rest.
        let version = format!("{:x}", fastrand::u64(..));
        let marker = json!({"apiGroups": ["testbed.example"], "resources": [version], "verbs": ["get"]});
        let role = format!("testbed-{group}");
        self.api.apply(
            &CLUSTER_ROLE.named(&role).with(json!({"rules": ([items(rules), from_ref(&marker)].concat())})),
        )?;
        self.api.apply(&CLUSTER_ROLE_BINDING.named(&role).with(json!({
            "roleRef": {"apiGroup": "rbac.authorization.k8s.io", "kind": "ClusterRole", "name": role},
            "subjects": [{"apiGroup": "rbac.authorization.k8s.io", "kind": "Group", "name": group}],
        })))?;
        let (member, review) = (self.api_of(group)?, json!({"spec": {"namespace": "default"}}));
        eventually(&format!("{group} has its rights"), || {
            let path = "/apis/authorization.k8s.io/v1/selfsubjectrulesreviews";
            let in_force = &member.request("POST", path, Some(&review))?["status"]["resourceRules"];
            ensure!(items(in_force).contains(&marker), "it has {in_force}");
            Ok(())
        })
    }

    /// Runs these of Kubernetes' controllers, at a rate limit that keeps nobody waiting.
    pub fn controllers(&self, controllers: &[&str]) -> Result<Process> {
        self.controller_manager(controllers, &["--kube-api-qps=500", "--kube-api-burst=500"])
    }

    /// Starts kube-controller-manager with only these controllers, as the user `controller-manager`.
    pub fn controller_manager(&self, controllers: &[&str], flags: &[&str]) -> Result<Process> {
        let mut command = self.tool(Tool::ControllerManager)?;
        command.arg("--kubeconfig").arg(self.kubeconfig_of(CONTROLLER_MANAGER));
        command.arg(format!("--controllers={}", controllers.join(",")));
        command.arg("--root-ca-file").arg(self.site.certificate());
        command.args(["--leader-elect=false", "--secure-port=0"]).args(flags);
        self.sandbox().spawn("kube-controller-manager", &mut command)
    }

    /// A user's requests so far, one audit event each, logged on arrival. Needs [`Options::audit`].
    pub fn audit(&self, user: &str) -> Result<Vec<Value>> {
        let log = fs::read_to_string(self.sandbox().path("audit.log")).context("the audit log is off")?;
        let whole_lines = log.split_inclusive('\n').filter(|line| line.ends_with('\n'));
        let mut events = whole_lines.map(serde_json::from_str).collect::<Result<Vec<Value>, _>>()?;
        events.retain(|event| event["user"]["username"] == user);
        Ok(events)
    }

    /// Looks at the API server's process, for its CPU time or memory.
    pub fn api_server<T>(&self, look: impl FnOnce(&Process) -> T) -> T {
        look(&self.api_server.lock().unwrap())
    }

    /// Kills the API server, and returns when a new one is ready on the same port.
    pub fn restart_api_server(&self) -> Result<()> {
        self.without_api_server(|| Ok(()))
    }

    /// Keeps a copy of etcd's data, without any client noticing.
    pub fn snapshot_etcd(&self) -> Result<()> {
        let etcd = self.etcd.lock().unwrap();
        // What a stopped process has written is what a crash would leave, and etcd recovers from that.
        etcd.signal(Signal::STOP)?;
        let copied = self.site.replace_folder("etcd-snapshot", "etcd");
        etcd.signal(Signal::CONT).and(copied)
    }

    /// Goes back to the snapshot, resourceVersions included.
    pub fn restore_etcd(&self) -> Result<()> {
        self.without_api_server(|| {
            let mut etcd = self.etcd.lock().unwrap();
            etcd.kill();
            self.site.replace_folder("etcd", "etcd-snapshot")?;
            *etcd = self.site.start_etcd()?;
            Ok(())
        })
    }

    fn without_api_server(&self, work: impl FnOnce() -> Result<()>) -> Result<()> {
        let mut api_server = self.api_server.lock().unwrap();
        api_server.kill();
        work()?;
        *api_server = self.site.start_api_server()?;
        Ok(())
    }
}

impl Site {
    fn new(options: Options) -> Result<Self> {
        let tokens = USERS.iter().map(|(user, _)| (*user, format!("{:x}", fastrand::u128(..)))).collect();
        let site = Self {
            options,
            etcd_port: Port::free()?,
            api_port: Port::free()?,
            tokens,
            sandbox: Sandbox::new()?,
        };
        let mut token_file = String::new();
        for (user, group) in USERS {
            writeln!(token_file, "{},{user},{user},{group}", site.tokens[user])?;
            write_kubeconfig(&site.kubeconfig(user), &site.server(), &site.credentials(user))?;
        }
        fs::write(site.sandbox.path("tokens.csv"), token_file)?;
        Ok(site)
    }

    fn kubeconfig(&self, user: &str) -> PathBuf {
        self.sandbox.path(&if user == ADMIN { "kubeconfig".into() } else { format!("kubeconfig-{user}") })
    }

    fn server(&self) -> Value {
        json!({"server": format!("https://{}", self.api_port), "certificate-authority": self.certificate()})
    }

    fn credentials(&self, user: &str) -> Value {
        json!({"token": self.tokens[user]})
    }

    fn certificate(&self) -> PathBuf {
        self.sandbox.path("apiserver.crt")
    }

    fn command(&self, tool: Tool) -> Result<Command> {
        let mut command = self.sandbox.command(tool.path()?);
        command.current_dir(self.sandbox.path(""));
        Ok(command)
    }

    fn replace_folder(&self, folder: &str, with: &str) -> Result<()> {
        let script = format!("rm -rf {folder} && cp -a {with} {folder}");
        Output::of(self.sandbox.command("sh").args(["-c", &script]).current_dir(self.sandbox.path("")))
            .ok()
            .map(drop)
    }

    fn start_etcd(&self) -> Result<Process> {
        let url = format!("http://{}", self.etcd_port);
        let mut command = self.command(Tool::Etcd)?;
        command.args(["--data-dir=etcd", "--listen-client-urls", &url, "--advertise-client-urls", &url]);
        command.args(["--listen-peer-urls=http://127.0.0.1:0", "--quota-backend-bytes=8589934592"]);
        // A lone member has nobody to wait for.
        command.args(["--heartbeat-interval=20", "--election-timeout=100"]);
        command
            .arg(format!("--unsafe-no-fsync={}", !self.options.fsync))
            .env("ETCD_UNSUPPORTED_ARCH", go_arch());
        let etcd = self.sandbox.spawn("etcd", &mut command)?;
        etcd.until("listens", || Ok(TcpStream::connect(self.etcd_port.to_string()).map(drop)?))?;
        Ok(etcd)
    }

    fn start_api_server(&self) -> Result<Process> {
        let mut command = self.command(Tool::ApiServer)?;
        command.arg(format!("--etcd-servers=http://{}", self.etcd_port));
        command.arg(format!("--secure-port={}", self.api_port.number));
        command.args([
            "--bind-address=127.0.0.1",
            "--advertise-address=127.0.0.1",
            "--endpoint-reconciler-type=none",
            "--service-cluster-ip-range=10.96.0.0/16",
            "--authorization-mode=RBAC",
            "--token-auth-file=tokens.csv",
            // The server writes its own serving key here before it reads the keys for service accounts.
            "--cert-dir=.",
            "--service-account-key-file=apiserver.key",
            "--service-account-signing-key-file=apiserver.key",
            "--service-account-issuer=https://kubernetes.default.svc",
        ]);
        if self.options.audit {
            let policy = json!({
                "apiVersion": "audit.k8s.io/v1",
                "kind": "Policy",
                "omitStages": ["ResponseStarted", "ResponseComplete"],
                "rules": [{"level": "Metadata", "users": [OPERATOR_USERS[0], OPERATOR_USERS[1], CONTROLLER_MANAGER]}],
            });
            fs::write(self.sandbox.path("audit.json"), policy.to_string())?;
            command.args([
                "--audit-policy-file=audit.json",
                "--audit-log-path=audit.log",
                "--audit-log-maxsize=10000",
            ]);
        }
        let server = self.sandbox.spawn("kube-apiserver", command.args(&self.options.api_server_flags))?;
        server.until("listens", || Ok(TcpStream::connect(self.api_port.to_string()).map(drop)?))?;
        let api = connect(&self.kubeconfig(ADMIN))?;
        server.until("is ready", || api.request("GET", "/readyz", None).map(drop))?;
        Ok(server)
    }
}

pub(crate) fn write_kubeconfig(path: &Path, cluster: &Value, user: &Value) -> Result<()> {
    let config = json!({
        "apiVersion": "v1",
        "kind": "Config",
        "current-context": "testbed",
        "contexts": [{"name": "testbed", "context": {"cluster": "testbed", "user": "testbed"}}],
        "clusters": [{"name": "testbed", "cluster": cluster}],
        "users": [{"name": "testbed", "user": user}],
    });
    Ok(fs::write(path, format!("{config:#}"))?)
}

pub(crate) fn connect(kubeconfig: &Path) -> Result<Api> {
    RUNTIME.block_on(async {
        let file = Kubeconfig::read_from(kubeconfig)?;
        let mut config = kube::Config::from_custom_kubeconfig(file, &KubeConfigOptions::default()).await?;
        config.default_retry = false;
        config.proxy_url = None;
        Ok(Api { client: config.try_into()? })
    })
}
