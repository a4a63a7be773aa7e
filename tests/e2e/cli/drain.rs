//! `drain`, ahead of an uninstall.

use super::*;

const BINDING: Kind = Kind("admissionregistration.k8s.io/v1", "ValidatingAdmissionPolicyBinding");

#[test]
fn drain_refuses_to_complete_a_deletion_and_otherwise_leaves_nothing() {
    let world = World::start();
    world.manifest("admission");
    world.manifest("workloads");
    let operator = world.operator(&[]);
    let terminal = Terminal::new(world.sandbox());
    let (policy, role) = (POLICY.named("workloads"), CLUSTER_ROLE.named("refguard-workloads"));
    let (db, pod) = held_secret(&world, "db");
    let live = secret(&world, "default", "live");
    world.pod("default", "web", &["live"]);
    world.protected(&live);
    world.until(&role, "has a finalizer", |it| !finalizers(it).is_empty());
    world.until(&BINDING.named("refguard-warn-delete"), "exists", |_| true);

    terminal.run("drain --yes", 1);
    let tenant = Terminal::of_tenant(&world, &[rule("refguard.io", "referencepolicies", "delete")]);
    tenant.run("drain --yes", 1);
    assert_mentions(&tenant.take(), &["you may not list `secrets`", "nothing was deleted"]);
    world.delete(&pod);
    world.gone(&db);
    terminal.run("drain --dry-run --remove-crd", 0);
    terminal.run("drain", 1);
    assert!(!is_terminating(&world.get(&policy)));

    world.counts(&policy, &[("protected", 1), ("held", 0)]);
    drop(operator);
    terminal.run("drain --yes --timeout=1s --remove-crd", 1);
    assert!(!is_terminating(&world.get(&POLICY.crd_key())));

    // With the policy gone, a binding that the operator cannot remove yet must still be waited for.
    let proxy = world.proxy();
    let stalled =
        proxy.inject(On::resource("validatingadmissionpolicybindings").verb("delete"), Fault::Status(500));
    let _operator = world.operator_at(proxy.kubeconfig(), &[]);
    world.gone(&policy);
    terminal.run("drain --yes --timeout=1s", 1);
    drop(stalled);
    terminal.run("drain --yes --remove-crd", 0);
    world.assert_protected(&live, false);
    assert_eq!(finalizers(&world.get(&role)), [""; 0]);
    assert!(world.api.list(BINDING, "").unwrap().is_empty() && !world.exists(&POLICY.crd_key()));
    terminal.run("drain --yes --remove-crd", 0);
    snapshot!("drain", terminal);
}
