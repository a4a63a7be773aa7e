//! Ways of the API server that would otherwise cost data, or leave an object stuck.

use std::time::Duration;

use crate::support::*;

#[test]
fn a_target_named_at_a_version_that_is_not_stored_keeps_all_its_fields() {
    let world = World::start();
    let (stored, preferred) = (Kind("test.example/v1beta1", "Widget"), WIDGET);
    let with_fields = |kind: Kind, names: &[&str]| {
        let fields: Value = names.iter().map(|name| (*name, json!({"type": "string"}))).collect();
        kind.crd("Namespaced", &json!({"type": "object", "properties": fields}))
    };
    let (mut crd, mut narrow) = (with_fields(stored, &["uses", "added"]), with_fields(preferred, &["uses"]));
    narrow["spec"]["versions"][0]["storage"] = false.into();
    crd["spec"]["versions"].as_array_mut().unwrap().push(narrow["spec"]["versions"][0].take());
    world.define_crd(&crd);
    let operator = world.operator(&[]);
    world.policy("widgets", spec(preferred, "spec.uses", preferred));
    let [held, undeleted, released, cleared] = ["held", "undeleted", "released", "cleared"].map(|name| {
        let target = world.put(&stored.at("default", name), json!({"added": "kept"}));
        world.put(&stored.at("default", &format!("uses-{name}")), json!({"uses": name}));
        world.protected(&target);
        target
    });

    world.set_finalizers(&held, &[IN_USE, FOREIGN]);
    world.hold(&held);
    world.marked_held(&held);
    world.delete(&stored.at("default", "uses-held"));
    world.until(&held, "is released", |it| !is_protected(it) && !is_marked_held(it));

    world.hold(&undeleted);
    drop(operator);
    let folder = world.sandbox().path("");
    for arguments in [
        &["undelete", "widget/undeleted", "--yes", "--save-in", folder.to_str().unwrap()][..],
        &["release", "widget/released", "--yes"],
        &["release", "--all", "--yes"],
    ] {
        let output = world.cli(arguments);
        assert_eq!(output.code, Some(0), "{output:#?}");
    }
    for target in [held, undeleted, released, cleared] {
        world.assert_protected(&target, false);
        assert_eq!(world.get(&target)["spec"], json!({"added": "kept"}), "{target:?}");
    }
}

#[test]
fn a_read_that_is_told_to_come_back_does_so() {
    let world = World::start();
    let proxy = world.proxy();
    let first_call = proxy.inject(On::list("referencepolicies").times(1), Fault::Throttle);
    let _operator = world.operator_at(proxy.kubeconfig(), &[]);
    assert_eq!(first_call.hits(), 1);

    let pair = Pair::new(&world, "Throttled");
    let users = pair.users.plural();
    let full_lists = || proxy.requests(&On::list(&users).when(|it| it.query.contains_key("limit"))).len();
    let listed = full_lists();
    let reopening = proxy.inject(On::watch(&users).times(1), Fault::Throttle);
    proxy.inject(On::watch(&users).so_far(), Fault::Status(500)).struck(1).unwrap();
    reopening.struck(1).unwrap();
    pair.sync_users();
    assert_eq!(full_lists(), listed, "the watch was not resumed");
}

#[test]
fn a_held_object_with_no_room_for_an_annotation_still_gets_the_label() {
    let world = World::start();
    let _operator = world.operator(&[]);
    world.policy("pods", pods_hold_secrets());
    let full = json!({"metadata": {"annotations": {"a": "a".repeat((256 << 10) - 10)}}});
    let secret = world.apply(&SECRET.at("default", "db").with(full));
    let pod = world.pod("default", "web", &["db"]);
    world.hold(&secret);
    assert_eq!(held_by(&world.marked_held(&secret)), "");
    world.delete(&pod);
    world.gone(&secret);
}

#[test]
fn an_object_whose_namespace_was_forced_away_says_how_to_free_it() {
    let world = World::start();
    let _operator = world.operator(&[]);
    let policy = world.policy("pods", pods_hold_secrets());
    let namespace = NAMESPACE.named(world.namespace("forced"));
    let secret = world.secret("forced", "db");
    let pod = world.pod("forced", "web", &["db"]);
    world.hold(&secret);
    world.delete(&namespace);
    let finalize = format!("{}/finalize", namespace.path());
    world
        .api
        .request("PUT", &finalize, Some(&merged(world.get(&namespace), json!({"spec": {"finalizers": []}}))))
        .unwrap();
    world.gone(&namespace);
    wait("writes in it are refused", || {
        let path = format!("{}?dryRun=All", secret.path());
        world.api.request("PUT", &path, Some(&world.get(&secret))).err().context("they are accepted")
    });

    world.delete(&pod);
    assert_mentions(&world.degraded(&policy), &["forced/db", "`kubectl create namespace forced`"]);
    let refused = world.cli(&["release", "secret/db", "-n", "forced", "--yes"]);
    assert_eq!(refused.code, Some(1));
    assert_mentions(&refused.stderr, &["`kubectl create namespace forced`"]);
    world.namespace("forced");
    world.gone(&secret);
}

#[test]
fn a_leaked_job_takes_its_dependents_along_unless_it_says_otherwise() {
    const JOB: Kind = Kind("batch/v1", "Job");
    let world = World::start();
    world.define(APP);
    let (_operator, _collectors) = (world.operator(&[]), world.collectors());
    let [(plain, collected), (orphaning, orphan)] = ["plain", "orphaning"].map(|name| {
        let template = json!({"spec": merged(pod_spec(&[]), json!({"restartPolicy": "Never"}))});
        let job = world.put(&JOB.at("default", name), json!({"template": template}));
        let dependent = world.secret("default", name);
        world.set_owner(&dependent, &job);
        world.label(&job, "swept", Some("yes"));
        (job, dependent)
    });
    world.set_finalizers(&orphaning, &["orphan"]);
    let mut sweeping = spec(APP, "spec.job", JOB);
    sweeping["references"][0]["targets"][0]["selector"] = json!({"matchLabels": {"swept": "yes"}});
    world.policy("jobs", merged(sweeping, json!({"deleteUnreferencedAfter": "1s"})));

    [plain, collected, orphaning].iter().for_each(|key| world.gone(key));
    assert_eq!(world.get(&orphan)["metadata"]["ownerReferences"], Value::Null);
}

#[test]
fn a_distant_api_server_still_lets_a_replica_lead() {
    let world = World::start();
    let proxy = world.proxy();
    let _distant = proxy.inject(On::resource("leases"), Fault::Lag(Duration::from_millis(1600)));
    let _operator = world.operator_at(proxy.kubeconfig(), &["--leader-elect"]);
    world.barrier();
}

#[test]
fn a_page_of_metadata_asks_for_few_enough_objects_to_spare_the_api_server() {
    let world = World::start();
    let proxy = world.proxy();
    for number in 0..300 {
        world.secret("default", &format!("s{number}"));
    }
    let _operator = world.operator_at(proxy.kubeconfig(), &[]);
    world.policy("pods", pods_hold_secrets());
    let pages = proxy.requests(&On::list("secrets"));
    assert_eq!(pages.iter().map(|page| &page.query["limit"]).collect::<Vec<_>>(), ["250", "1000"]);
}
