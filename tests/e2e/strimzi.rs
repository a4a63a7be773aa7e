//! Strimzi leaked a ClusterRoleBinding whenever it missed the deletion of a Kafka: the `strimzi` preset.

use crate::support::*;

const KAFKA: Kind = Kind("kafka.strimzi.io/v1", "Kafka");

/// The preset with a wait that a test can afford.
fn impatient() -> String {
    let preset = preset("strimzi");
    assert_mentions(&preset, &["deleteUnreferencedAfter: 10m"]);
    preset.replace("deleteUnreferencedAfter: 10m", "deleteUnreferencedAfter: 1s")
}

fn start() -> Installed {
    let world = Installed::start(&[]);
    world.define(KAFKA);
    world
}

fn kafka(world: &World, name: &str) -> Key {
    let listener = json!({"name": "plain", "port": 9092, "type": "nodeport", "tls": false});
    world.put(&KAFKA.at("default", name), json!({"kafka": {"listeners": [listener]}}))
}

fn labelled_binding(world: &World, name: &str, kind: &str) -> Key {
    let labels = json!({"strimzi.io/kind": kind, "app.kubernetes.io/managed-by": "strimzi-cluster-operator"});
    let role = json!({"apiGroup": "rbac.authorization.k8s.io", "kind": "ClusterRole", "name": "strimzi-kafka-broker"});
    world.apply(
        &CLUSTER_ROLE_BINDING.named(name).with(json!({"metadata": {"labels": labels}, "roleRef": role})),
    )
}

fn binding(world: &World, kafka: &str) -> Key {
    labelled_binding(world, &format!("strimzi-default-{kafka}-kafka-init"), "Kafka")
}

#[test]
fn a_binding_is_deleted_once_its_kafka_is_gone_however_that_was_missed() {
    let world = start();
    let mut operator = world.operator_at(&world.account(), &[]);
    kafka(&world, "running");
    binding(&world, "running");
    labelled_binding(&world, "strimzi-default-connect-kafka-init", "KafkaConnect");
    labelled_binding(&world, "strimzi-cluster-operator", "Kafka");
    let bindings = || world.api.list(CLUSTER_ROLE_BINDING, "").unwrap();
    let before = bindings();
    world.enable(&impatient());

    let seen = kafka(&world, "seen");
    world.delete(&binding(&world, "seen"));
    assert_eq!(bindings(), before, "Strimzi can delete a binding itself");
    let leak = binding(&world, "seen");
    world.delete(&seen);
    world.gone(&leak);

    world.delete(&kafka(&world, "overtaken"));
    world.gone(&binding(&world, "overtaken"));

    drop(operator);
    let unseen = kafka(&world, "unseen");
    let leak = binding(&world, "unseen");
    world.delete(&unseen);
    operator = world.operator_at(&world.account(), &[]);
    world.gone(&leak);
    assert_eq!(bindings(), before);

    // The new process does not rely on having seen the right name work.
    drop(operator);
    let typo = impatient().replace("+ '-kafka-init'", "+ '-kafka-int'");
    assert_ne!(typo, impatient());
    world.apply_yaml(&typo).unwrap();
    let _operator = world.operator_at(&world.account(), &[]);
    world.degraded(&POLICY.named("strimzi"));
    // Three times the wait.
    std::thread::sleep(std::time::Duration::from_secs(3));
    world.barrier();
    assert_eq!(bindings(), before);
}

#[test]
fn the_preset_needs_each_right_that_it_asks_for() {
    let world = start();
    let [role, policy] = &documents(&impatient())[..] else { panic!("the preset is a role and a policy") };
    // The last rule is for the role's own finalizer, which `install` tests.
    for (index, rule) in items(&role["rules"])[..2].iter().enumerate() {
        let first = |field| rule[field][0].as_str().unwrap();
        let resource = format!("{}.{}", first("resources"), first("apiGroups"));
        for verb in strings(&rule["verbs"]) {
            let mut narrowed = role.clone();
            narrowed["rules"][index]["verbs"].as_array_mut().unwrap().retain(|other| *other != verb);
            world.apply(&narrowed);
            wait_until("the narrowed rules are in force", || {
                strings(&rule["verbs"]).all(|other| world.may(other, &resource) == (other != verb))
            });

            let _operator = world.operator_at(&world.account(), &[]);
            let policy = world.apply(policy);
            assert_mentions(&world.not_ready(&policy, "Forbidden"), &[verb, &resource]);
            world.delete(&policy);
            world.gone(&policy);
        }
    }
}

#[test]
fn the_preset_works_on_the_upstream_definition() {
    let Some(crds) = upstream("crds/strimzi") else { return };
    let world = Installed::start(&[]);
    world.define_all(&crds);
    let _operator = world.operator();
    let kafka = kafka(&world, "orders");
    let binding = binding(&world, "orders");
    world.enable(&preset("strimzi"));
    let policy = POLICY.named("strimzi");
    world.counts(&policy, &[("referrers", 1), ("dangling", 0), ("unreferenced", 0)]);
    world.delete(&kafka);
    assert_mentions(&world.event(&binding, "DeletionScheduled"), &["10m"]);
    world.enable(&impatient());
    world.gone(&binding);
}
