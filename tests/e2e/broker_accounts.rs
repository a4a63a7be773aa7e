//! Knative's Brokers shared a ServiceAccount and a RoleBinding by fixed name: `config/examples/broker-accounts.yaml`.

use crate::support::*;

const BROKER: Kind = Kind("eventing.knative.dev/v1", "Broker");
const ROLE_BINDING: Kind = Kind("rbac.authorization.k8s.io/v1", "RoleBinding");
const NAME: &str = "eventing-broker-filter";

/// What labelling a namespace used to inject, each object with a label and a finalizer of its own.
fn inject(world: &World, namespace: &str) -> [Key; 2] {
    world.label(&NAMESPACE.named(world.namespace(namespace)), "knative-eventing-injection", Some("enabled"));
    let metadata =
        json!({"labels": {"eventing.knative.dev/namespaceInjected": "true"}, "finalizers": [FOREIGN]});
    let account = json!({"metadata": metadata, "imagePullSecrets": [{"name": "registry"}]});
    let binding = json!({
        "metadata": metadata,
        "roleRef": {"apiGroup": "rbac.authorization.k8s.io", "kind": "ClusterRole", "name": "cluster-admin"},
        "subjects": [{"kind": "ServiceAccount", "name": NAME, "namespace": namespace}],
    });
    [(SERVICE_ACCOUNT, account), (ROLE_BINDING, binding)]
        .map(|(kind, fields)| world.apply(&kind.at(namespace, NAME).with(fields)))
}

/// An object, less what any write changes.
fn content(world: &World, key: &Key) -> Value {
    merged(world.get(key), json!({"metadata": {"managedFields": null, "resourceVersion": null}}))
}

#[test]
fn shared_accounts_stay_usable_while_any_broker_exists() {
    let world = Installed::start(&["namespace-controller"]);
    let _operator = world.operator();
    let shared = inject(&world, "events");
    let before = shared.each_ref().map(|key| content(&world, key));
    world.kubectl(&["apply", "-f", &shipped("config/examples/broker-accounts.yaml")]);
    let policy = POLICY.named("broker-accounts");
    world.event(&policy, "KindNotFound");
    world.define(BROKER);
    world.ready(&policy);

    let [first, second] = ["default", "orders"].map(|name| world.put(&BROKER.at("events", name), json!({})));
    for key in &shared {
        world.refused(key);
        world.set_finalizers(key, &[FOREIGN]);
        world.until(key, "has its finalizers back", |object| {
            finalizers(object) == [FOREIGN, IN_USE, DENY_DELETE]
        });
    }
    let listed = world.cli(&["list", "-A"]).ok().unwrap().to_lowercase();
    assert_mentions(&listed, &["serviceaccount", "rolebinding"]);
    assert_eq!(listed.matches(NAME).count(), 2, "{listed}");

    world.label(&NAMESPACE.named("events"), "knative-eventing-injection", None);
    world.delete(&first);
    world.barrier();
    for key in &shared {
        world.refused(key);
    }

    // A teardown is not refused. It waits for the Broker, though the binding cannot be labelled as held.
    let doomed = inject(&world, "doomed");
    let slow = world.put(&BROKER.at("doomed", "default"), json!({}));
    world.set_finalizers(&slow, &[FOREIGN]);
    for key in &doomed {
        world.set_finalizers(key, &[]);
        world.refused(key);
    }
    world.delete(&NAMESPACE.named("doomed"));
    world.marked_held(&doomed[0]);
    world.until(&doomed[1], "is held", |binding| is_terminating(binding) && is_protected(binding));
    world.set_finalizers(&slow, &[]);
    world.gone(&NAMESPACE.named("doomed"));

    world.delete(&policy);
    world.gone(&policy);
    assert_eq!(shared.each_ref().map(|key| content(&world, key)), before);
    assert!(!is_terminating(&world.get(&second)));
}
