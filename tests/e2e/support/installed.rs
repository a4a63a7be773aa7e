//! refguard as users install it: from the shipped manifests, with only the rights that they give it.

use std::{ops::Deref, path::PathBuf};

use testbed::{Process, binaries::Tool};

use super::*;

const ACCOUNT: &str = "system:serviceaccount:refguard-system:refguard";

/// A control plane that aggregates ClusterRoles. It has no kubelet, so [`Self::operator`] stands in for the Pod.
pub struct Installed {
    _controllers: Process,
    world: World,
}

impl Deref for Installed {
    type Target = World;

    fn deref(&self) -> &World {
        &self.world
    }
}

impl Installed {
    /// Nothing of refguard is there yet. `controllers` run too.
    pub fn empty(controllers: &[&str]) -> Self {
        let world = World::bare(Options::default());
        let controllers = [controllers, &["clusterrole-aggregation-controller"]].concat();
        Self { _controllers: world.controllers(&controllers).unwrap(), world }
    }

    /// With `config/default` applied.
    pub fn start(controllers: &[&str]) -> Self {
        let world = Self::empty(controllers);
        world.kubectl(&["apply", "--server-side", "-k", &shipped("config/default")]);
        world.api.established(&POLICY.crd_key()).unwrap();
        world
    }

    /// Runs the operator as its ServiceAccount, with the Deployment's flags.
    #[track_caller]
    pub fn operator(&self) -> Operator {
        self.operator_at(&self.account(), &["--leader-elect"])
    }

    /// A kubeconfig for the operator's ServiceAccount.
    pub fn account(&self) -> PathBuf {
        let token = self.kubectl(&["create", "token", "-n", OWN_NAMESPACE, "refguard"]);
        self.altered_kubeconfig("account", json!({}), json!({"token": token.trim()})).unwrap()
    }

    /// Whether the operator may do this to a core resource, or to one written as `resource.group`.
    pub fn may(&self, verb: &str, resource: &str) -> bool {
        let (resource, group) = resource.split_once('.').unwrap_or((resource, ""));
        let attributes = json!({"group": group, "resource": resource, "verb": verb});
        let review = json!({"spec": {"user": ACCOUNT, "resourceAttributes": attributes}});
        let path = "/apis/authorization.k8s.io/v1/subjectaccessreviews";
        self.api.request("POST", path, Some(&review)).unwrap()["status"]["allowed"] == true
    }

    /// Applies a file of policies with their role, waits until each is Ready, and returns its objects.
    #[track_caller]
    pub fn enable(&self, yaml: &str) -> Vec<Key> {
        self.apply_yaml(yaml).unwrap();
        let keys: Vec<_> = documents(yaml).iter().map(Key::of).collect();
        keys.iter().filter(|key| key.kind == POLICY.1).for_each(|policy| self.ready(policy));
        keys
    }

    /// [`World::barrier`], with the rights that it needs.
    #[track_caller]
    pub fn barrier(&self) {
        let labels = json!({"refguard.io/aggregate-to-operator": "true"});
        let role = json!({"metadata": {"labels": labels}, "rules": [World::barrier_rule()]});
        self.apply(&CLUSTER_ROLE.named("barrier").with(role));
        wait_until("the barrier's role is aggregated", || self.may("patch", "sentinels.barrier.example"));
        self.world.barrier();
    }

    /// Installs the CRDs in a folder.
    #[track_caller]
    pub fn define_all(&self, folder: &Path) {
        for name in
            self.kubectl(&["apply", "--server-side", "-o", "name", "-f", folder.to_str().unwrap()]).lines()
        {
            self.api.established(&CRD.named(name.rsplit('/').next().unwrap())).unwrap();
        }
    }

    #[track_caller]
    pub fn helm(&self, args: &[&str]) -> String {
        Output::of(self.tool(Tool::Helm).unwrap().args(args)).ok().unwrap()
    }
}

pub fn preset(name: &str) -> String {
    read(&format!("config/policies/{name}.yaml"))
}

/// The objects in a YAML stream.
pub fn documents(yaml: &str) -> Vec<Value> {
    let mut documents: Vec<Value> = serde_saphyr::from_multiple(yaml).unwrap();
    documents.retain(Value::is_object);
    documents
}

/// The binaries in `REFGUARD_INSTALLED`, which is a list like `PATH`.
pub fn installed_binaries() -> Vec<PathBuf> {
    let list = std::env::var_os("REFGUARD_INSTALLED").expect("REFGUARD_INSTALLED names a binary");
    std::env::split_paths(&list).map(|binary| binary.canonicalize().unwrap()).collect()
}
