//! The chart and the kustomize base: what they install, and that removing them leaves nothing.
//! Helm's uninstall hooks need a kubelet, so `scripts/node-test` covers those.

use std::{collections::BTreeMap, fs};

use crate::support::*;

fn by_name(yaml: &str) -> BTreeMap<Key, Value> {
    documents(yaml).into_iter().map(|object| (Key::of(&object), object)).collect()
}

fn presets() -> Vec<String> {
    let files = fs::read_dir(repository("config/policies")).unwrap();
    files.map(|file| file.unwrap().path().file_stem().unwrap().to_str().unwrap().to_owned()).collect()
}

/// The chart with every preset at this setting, and its hooks.
fn everything(setting: &str) -> BTreeMap<Key, Value> {
    let values: Vec<_> = presets().iter().map(|name| format!("presets.{name}={setting}")).collect();
    by_name(&chart(&["--set", &values.join(",")]).ok().unwrap())
}

#[test]
fn the_chart_and_the_kustomize_base_install_the_same_objects() {
    let mut base = by_name(&kustomize(&repository("config/default")).ok().unwrap());
    base.remove(&NAMESPACE.named(OWN_NAMESPACE)).expect("only the base makes the namespace");
    // kustomize writes a whole number without its fraction.
    let chart = by_name(&chart(&["--include-crds", "--no-hooks"]).ok().unwrap().replace(": 0.0\n", ": 0\n"));
    assert_eq!(chart.keys().collect::<Vec<_>>(), base.keys().collect::<Vec<_>>());
    for (key, object) in &chart {
        assert_eq!(object, &base[key], "{key}");
    }
    let image = &base[&DEPLOYMENT.at(OWN_NAMESPACE, "refguard")]["spec"]["template"]["spec"]["containers"][0]
        ["image"];
    assert_eq!(image, concat!("refguard:", env!("CARGO_PKG_VERSION")));
}

#[test]
fn the_chart_offers_each_preset_as_it_is_or_read_only() {
    let (enforcing, auditing) = (everything("true"), everything("Audit"));
    let values = documents(&read("config/chart/values.yaml")).remove(0);
    assert_eq!(values["presets"], presets().into_iter().map(|name| (name, false)).collect::<Value>());
    for (key, object) in presets().iter().flat_map(|name| by_name(&preset(name))) {
        assert_eq!(enforcing[&key], object);
        if key.kind == POLICY.1 {
            assert_eq!(auditing[&key], merged(object, json!({"spec": {"mode": "Audit"}})));
        } else {
            assert!(!auditing.contains_key(&key));
            let role = &auditing[&CLUSTER_ROLE.named(&format!("{}-audit", key.name))];
            assert!(
                items(&role["rules"]).iter().all(|rule| rule["verbs"] == json!(["list", "watch"])),
                "{role}"
            );
        }
    }
    assert_mentions(&chart(&["--set=presets.workload=true"]).stderr, &["presets.workload", "no such preset"]);
    assert_mentions(&chart(&["--set=presets.flux=audit"]).stderr, &["true, false or Audit"]);
}

#[test]
fn no_role_has_a_wildcard_or_a_way_to_gain_rights() {
    let objects = everything("true");
    let rules: Vec<_> = objects.values().flat_map(|object| items(&object["rules"])).collect();
    assert!(rules.len() > 40);
    for rule in rules {
        assert!(!rule.to_string().contains('*'), "{rule}");
        assert!(
            strings(&rule["verbs"]).all(|verb| !["bind", "escalate", "impersonate"].contains(&verb)),
            "{rule}"
        );
    }
}

#[test]
fn every_pod_meets_the_restricted_level_and_the_base_role_reaches_no_workload() {
    let world = Installed::start(&[]);
    world.namespace(OWN_NAMESPACE);
    let admit = |spec: &Value| {
        let spec = merged(spec.clone(), json!({"serviceAccountName": "default"}));
        let pod = POD.at(OWN_NAMESPACE, "trial").with(json!({"spec": spec}));
        world.api.request("POST", &format!("{}?dryRun=All", POD.path(OWN_NAMESPACE)), Some(&pod))
    };
    assert_mentions(&format!("{:#}", admit(&pod_spec(&[])).unwrap_err()), &["restricted"]);
    let objects = everything("false");
    let pods: Vec<_> = objects.values().filter_map(|object| object.pointer("/spec/template/spec")).collect();
    assert_eq!(pods.len(), 3, "the operator and two hooks");
    for pod in pods {
        admit(pod).unwrap();
    }

    assert!(world.may("watch", "referencepolicies.refguard.io"));
    for resource in
        ["secrets", "configmaps", "pods", "deployments.apps", "clusterrolebindings.rbac.authorization.k8s.io"]
    {
        assert!(["get", "list", "watch", "patch", "delete"].iter().all(|verb| !world.may(verb, resource)));
    }
    assert!(!world.may("patch", "clusterroles.rbac.authorization.k8s.io"));
    assert!(!world.may("create", "validatingadmissionpolicybindings.admissionregistration.k8s.io"));
}

/// Under the `workloads` preset: a Secret in use, another that is held, and the Pod that holds that one.
fn in_use(world: &World) -> [Key; 3] {
    let [live, held] = ["live", "held"].map(|name| world.secret("default", name));
    world.pod("default", "web", &["live"]);
    let holder = world.pod("default", "job", &["held"]);
    world.protected(&live);
    world.hold(&held);
    world.until(&CLUSTER_ROLE.named("refguard-workloads"), "is kept", |role| {
        finalizers(role) == ["refguard.io/drain"]
    });
    [live, held, holder]
}

#[test]
fn deleting_a_preset_with_its_role_still_drains_even_while_the_operator_is_down() {
    let world = Installed::start(&[]);
    for while_down in [false, true] {
        let mut operator = world.operator_at(&world.account(), &[]);
        let installed = world.enable(&preset("workloads"));
        let [live, held, holder] = in_use(&world);
        if while_down {
            operator.kill();
        }
        world.kubectl(&["delete", "--wait=false", "-f", &shipped("config/policies/workloads.yaml")]);
        if while_down {
            operator = world.operator_at(&world.account(), &[]);
        }
        world.unprotected(&live);
        world.assert_held(&held);
        assert!(installed.iter().all(|key| is_terminating(&world.get(key))));

        world.delete(&holder);
        world.gone(&held);
        installed.iter().for_each(|key| world.gone(key));
        operator.running().unwrap();
    }
}

#[test]
fn the_chart_switches_a_preset_from_audit_to_on_and_back_and_off() {
    let world = Installed::empty(&[]);
    let chart = shipped("config/chart");
    let switch = |setting: &str| {
        let value = format!("--set=presets.workloads={setting}");
        world.helm(&[
            "upgrade",
            "--install",
            "refguard",
            &chart,
            "-n",
            OWN_NAMESPACE,
            "--create-namespace",
            &value,
        ]);
    };
    let policy = POLICY.named("workloads");
    switch("Audit");
    let _operator = world.operator();
    world.ready(&policy);
    assert!(!world.may("patch", "secrets"));

    for setting in ["Audit", "false"] {
        switch("true");
        let [live, held, holder] = in_use(&world);
        switch(setting);
        world.unprotected(&live);
        world.delete(&holder);
        world.gone(&held);
        world.gone(&CLUSTER_ROLE.named("refguard-workloads"));
    }
    world.gone(&policy);
    world.gone(&CLUSTER_ROLE.named("refguard-workloads-audit"));
}

/// Waits until no object is ours or has a mark of ours.
#[track_caller]
fn nothing_is_left(world: &World) {
    let kinds = "crd,clusterroles,clusterrolebindings,validatingadmissionpolicies,validatingadmissionpolicybindings,\
                 namespaces,secrets";
    let fields =
        r#"jsonpath={range .items[*]}{.metadata.name} {.metadata.finalizers} {.metadata.labels}{"\n"}{end}"#;
    wait("nothing of refguard is left", || {
        let listed = world.kubectl(&["get", kinds, "-A", "-o", fields]);
        let ours: Vec<_> = listed.lines().filter(|line| line.contains("refguard")).collect();
        ensure!(ours.is_empty(), "{ours:?}");
        Ok(())
    });
}

#[test]
fn a_kustomize_uninstall_in_the_right_order_leaves_nothing() {
    let world = Installed::start(&["namespace-controller"]);
    let operator = world.operator();
    world.enable(&preset("workloads"));
    let [live, held, holder] = in_use(&world);
    let refusal = world.cli(&["drain", "--yes"]);
    assert_eq!(refusal.code, Some(1));
    assert_mentions(&(refusal.stdout + &refusal.stderr), &[&held.name]);
    assert!(!is_terminating(&world.get(&POLICY.named("workloads"))));

    world.delete(&holder);
    world.cli(&["drain", "--yes"]).ok().unwrap();
    drop(operator);
    world.kubectl(&["delete", "clusterroles", "-l", "refguard.io/aggregate-to-operator", "--timeout=1m"]);
    // Aggregating into a role that has just been deleted would create it again.
    world
        .until(&CLUSTER_ROLE.named("refguard-policies"), "is empty", |role| items(&role["rules"]).is_empty());
    world.kubectl(&["delete", "-k", &shipped("config/default"), "--timeout=1m"]);
    nothing_is_left(&world);
    assert!(world.exists(&live));
}

#[test]
fn one_command_recovers_from_removing_the_operator_first() {
    let world = Installed::start(&["namespace-controller"]);
    let operator = world.operator();
    world.enable(&preset("workloads"));
    let [live, held, _] = in_use(&world);
    operator.signal(Signal::TERM).unwrap();
    operator.exit().unwrap();
    world.kubectl(&["delete", "--wait=false", "-f", &shipped("config/policies/workloads.yaml")]);
    world.kubectl(&["delete", "--wait=false", "-k", &shipped("config/default")]);

    assert_eq!(world.cli(&["release", "--all", "--yes"]).code, Some(1));
    world.assert_held(&held);
    world.cli(&["release", "--all", "--force", "--yes"]).ok().unwrap();
    nothing_is_left(&world);
    assert!(world.exists(&live) && !world.exists(&held));
}

#[test]
#[ignore = "scripts/check-install builds the binaries and runs this"]
fn installed_binaries_guard_a_secret() {
    for binary in installed_binaries() {
        let world = World::bare(Options::default());
        world.install(&binary).unwrap();
        world.apply_manifest(&binary, "admission").unwrap();
        world.apply_manifest(&binary, "workloads").unwrap();
        let mut command = world.sandbox().command(&binary);
        command.args(["run", "--listen=127.0.0.1:0"]).current_dir(world.sandbox().path(""));
        let _operator = world.sandbox().spawn("refguard", &mut command).unwrap();

        let secret = world.secret("default", "db");
        let pod = world.pod("default", "web", &["db"]);
        world.hold(&secret);
        world.marked_held(&secret);
        world.delete(&pod);
        world.gone(&secret);
    }
}

#[test]
fn the_chart_refuses_a_value_that_it_would_not_read() {
    for (setting, named) in [
        ("preset.workloads=Audit", "preset"),
        ("replicaCount=1", "replicaCount"),
        ("image.name=mine", "name"),
        ("logFormat=plain", "logFormat"),
        ("imagePullSecrets={registry}", "imagePullSecrets"),
        ("drainTimeout=240", "drainTimeout"),
    ] {
        assert_mentions(&chart(&["--set", setting]).stderr, &["schema", named]);
    }
}

#[test]
fn the_admission_policies_are_stored_as_written_so_another_tool_can_take_them_over() {
    let world = World::bare(Options::default());
    let file = shipped("config/admission/policies.yaml");
    world.kubectl(&["apply", "-f", &file]);
    world.kubectl(&["apply", "--server-side", "--field-manager=another", "-f", &file]);
}

#[test]
fn a_helm_uninstall_whose_hooks_cannot_run_is_finished_by_hand() {
    let world = Installed::empty(&["namespace-controller"]);
    let (chart, preset) = (shipped("config/chart"), "--set=presets.workloads=true");
    let notes =
        world.helm(&["install", "refguard", &chart, "-n", OWN_NAMESPACE, "--create-namespace", preset]);
    assert_mentions(&notes, &["image.repository is not set"]);
    let operator = world.operator();
    let [live, held, _] = in_use(&world);
    drop(operator);

    world.helm(&["uninstall", "refguard", "-n", OWN_NAMESPACE, "--no-hooks", "--timeout=1m"]);
    world.assert_held(&held);
    world.cli(&["release", "--all", "--force", "--yes"]).ok().unwrap();
    // Kubernetes can bring that role back, by aggregating into it just as Helm deletes it.
    let rest = ["crd/referencepolicies.refguard.io", "clusterrole/refguard-policies"];
    world.kubectl(&["delete", "--ignore-not-found", rest[0], rest[1], "--timeout=1m"]);
    world.kubectl(&["delete", "namespace", OWN_NAMESPACE, "--timeout=1m"]);
    nothing_is_left(&world);
    assert!(world.exists(&live));
}
