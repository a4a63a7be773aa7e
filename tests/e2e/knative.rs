//! Knative's first eventing API: a source must not be deleted from under its bindings.

use crate::support::*;

const BIND: Kind = Kind("feeds.knative.dev/v1alpha1", "Bind");
const EVENT_TYPE: Kind = Kind("feeds.knative.dev/v1alpha1", "EventType");
const EVENT_SOURCE: Kind = Kind("feeds.knative.dev/v1alpha1", "EventSource");
const SUBSCRIPTION: Kind = Kind("channels.knative.dev/v1alpha1", "Subscription");
const CHANNEL: Kind = Kind("channels.knative.dev/v1alpha1", "Channel");
const BUS: Kind = Kind("channels.knative.dev/v1alpha1", "Bus");

/// Each chain starts at its leaf.
const CHAINS: [[Kind; 3]; 2] = [[BIND, EVENT_TYPE, EVENT_SOURCE], [SUBSCRIPTION, CHANNEL, BUS]];

fn apply_file(world: &World, name: &str) {
    world.apply_yaml(&read(&format!("examples/demo/{name}.yaml"))).unwrap();
}

fn knative() -> (Operator, World) {
    let world = World::start();
    apply_file(&world, "crds");
    for kind in CHAINS.as_flattened() {
        world.api.established(&kind.crd_key()).unwrap();
    }
    apply_file(&world, "feeds-policies");
    apply_file(&world, "channels-policies");
    (world.operator(&[]), world)
}

#[test]
fn a_chain_deleted_in_any_order_drains_leaf_first() {
    let (_operator, world) = knative();
    let orders = [[0, 1, 2], [0, 2, 1], [1, 0, 2], [1, 2, 0], [2, 0, 1], [2, 1, 0]];
    let cases = CHAINS.iter().flat_map(|chain| orders.map(|order| (*chain, order)));
    side_by_side(cases, |prefix, (chain, order)| {
        let namespace = prefix.to_lowercase();
        world.namespace(&namespace);
        let objects = chain.map(|kind| {
            let spec = match kind {
                BIND => json!({"trigger": {"service": "it", "eventType": "it"}}),
                EVENT_TYPE => json!({"eventSource": "it"}),
                SUBSCRIPTION => json!({"channel": "it"}),
                CHANNEL => json!({"bus": "it"}),
                _ => json!({}),
            };
            world.put(&kind.at(&namespace, "it"), spec)
        });
        objects[1..].iter().for_each(|target| world.protected(target));
        let watches = chain.map(|kind| world.api.watch(kind, &namespace).unwrap());

        for step in 0..3 {
            world.delete(&objects[order[step]]);
            let free = (0..3).take_while(|link| order[..=step].contains(link)).count();
            objects[..free].iter().for_each(|object| world.gone(object));
            world.barrier();
            assert!(objects[free..].iter().all(|object| world.exists(object)), "lost at step {step}");
            if free == 0 {
                assert!(!is_terminating(&world.get(&objects[0])), "the leaf was deleted for the user");
            }
        }
        // With a single etcd, versions of different kinds share one sequence.
        let went = watches.map(|watch| {
            let last = watch.until(|event| event.change == "DELETED").unwrap().object;
            last["metadata"]["resourceVersion"].as_str().unwrap().parse::<u64>().unwrap()
        });
        assert!(went.is_sorted(), "{went:?}");
    });
}

#[test]
fn a_shared_source_stays_until_its_last_bind_has_unbound() {
    let (_operator, world) = knative();
    apply_file(&world, "feeds");
    let targets = [EVENT_TYPE.at("default", "pull-request"), EVENT_SOURCE.at("default", "github")];
    let binds = ["run-tests", "notify-chat"].map(|name| BIND.at("default", name));
    world.set_finalizers(&binds[1], &[FOREIGN]);
    targets.iter().for_each(|target| world.hold(target));

    for bind in &binds {
        assert!(!is_terminating(&world.get(bind)));
        world.delete(bind);
        world.barrier();
        targets.iter().for_each(|target| world.assert_held(target));
    }
    world.set_finalizers(&binds[1], &[]);
    targets.iter().for_each(|target| world.gone(target));
}
