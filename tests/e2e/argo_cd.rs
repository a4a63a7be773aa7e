//! A real application under the `workloads` preset.

use crate::support::*;

#[test]
fn argo_cd_keeps_exactly_the_configuration_that_its_workloads_name() {
    let Some(install) = upstream("apps/argo-cd/namespace-install.yaml") else { return };
    let world = World::start();
    let _operator = world.operator(&[]);
    world.manifest("workloads");
    let policy = POLICY.named("workloads");
    world.ready(&policy);
    let namespace = world.namespace("argocd");
    let kubectl = |args: &[&str]| world.kubectl(&[&["-n", namespace], args].concat());
    kubectl(&["apply", "--server-side", "-f", install.to_str().unwrap()]);

    let names = ["cm", "cmd-params-cm", "gpg-keys-cm", "ssh-known-hosts-cm", "tls-certs-cm"];
    let mut needed = names.map(|name| CONFIG_MAP.at(namespace, &format!("argocd-{name}"))).to_vec();
    world.counts(&policy, &[("protected", 5)]);
    let protected = |kind| {
        let objects = world.api.list(kind, namespace).unwrap();
        objects.iter().filter(|object| is_protected(object)).map(Key::of).collect::<Vec<_>>()
    };
    world.barrier();
    assert_eq!((protected(CONFIG_MAP), protected(SECRET)), (needed.clone(), vec![]));

    needed.push(world.secret(namespace, "argocd-redis"));
    world.protected(&needed[5]);
    kubectl(&["delete", "configmaps,secrets", "--all", "--wait=false"]);
    world.counts(&policy, &[("held", 6)]);
    needed.iter().for_each(|key| world.assert_held(key));
    assert!(!world.exists(&CONFIG_MAP.at(namespace, "argocd-rbac-cm")));

    kubectl(&["delete", "deployments,statefulsets", "--all"]);
    needed.iter().for_each(|key| world.gone(key));
}
