//! A policy must be right before it acts, and says what is wrong when it is not.

use crate::support::*;

const PATH: &str = "spec.volumes[*].secret.secretName";

#[test]
fn the_api_server_rejects_a_malformed_policy_and_fills_in_defaults() {
    let world = World::start();
    let valid = pods_hold_secrets;
    let with = |more| merged(valid(), more);
    let with_reference = |more| with(json!({"references": [merged(valid()["references"][0].clone(), more)]}));
    let malformed = [
        (json!({"references": valid()["references"]}), "spec.referrers"),
        (with(json!({"referrers": []})), "spec.referrers"),
        (with(json!({"referrers": vec![POD.json(); 1000]})), "spec.referrers"),
        (with(json!({"referrers": [{"kind": "Pod"}]})), "spec.referrers[0].apiVersion"),
        (with(json!({"referrers": [Kind("apps/v1/", "Deployment").json()]})), "spec.referrers[0].apiVersion"),
        (with(json!({"references": []})), "spec.references"),
        (with(json!({"mode": "enforce"})), "spec.mode"),
        (with(json!({"onDelete": "Cascade"})), "spec.onDelete"),
        (with(json!({"referers": []})), "spec.referers"),
        (with_reference(json!({"targets": []})), "spec.references[0].targets"),
        (with_reference(json!({"paths": []})), "paths, an expression"),
        (with_reference(json!({"paths": ["x".repeat(100_000)]})), "spec.references[0].paths[0]"),
        (with_reference(json!({"namespace": "Not/One"})), "spec.references[0].namespace"),
    ];
    let policy = POLICY.named("policy");
    for (spec, field) in malformed {
        let refusal = world.api.apply(&policy.with(json!({"spec": spec}))).expect_err(field);
        assert_mentions(&format!("{refusal:#}"), &[field]);
    }

    let spec = &world.get(&world.put(&policy, valid()))["spec"];
    let defaults =
        [&spec["mode"], &spec["onDelete"], &spec["protect"], &spec["references"][0]["crossNamespace"]];
    assert_eq!(defaults, ["Enforce", "Hold", "WhileReferenced", "Ignore"]);
    let table = world.kubectl(&["get", "refpol"]);
    assert_mentions(&table, &["READY", "PROTECTED", "HELD", "Enforce"]);
}

/// Specs that the schema admits, each with its reason and what its message must mention.
fn mistakes() -> Vec<(Value, &'static str, Vec<&'static str>)> {
    let referrer = |api_version, kind| spec(Kind(api_version, kind), PATH, SECRET);
    let path = |path: &str| spec(POD, path, SECRET);
    let referrers = |referrers| merged(path(PATH), json!({"referrers": referrers}));
    vec![
        (
            referrer("v1", "Deployment"),
            "KindNotFound",
            vec!["spec.referrers[0]", "Deployment is in `apps/v1`"],
        ),
        (referrer("extensions/v1beta1", "Deployment"), "KindNotFound", vec!["`apps/v1`"]),
        (referrer("apps/v1beta1", "Deployment"), "KindNotFound", vec!["`apps/v1`"]),
        (referrer("v1", "Pods"), "KindNotFound", vec!["did you mean `Pod`?"]),
        (
            spec(POD, PATH, Kind("core/v1", "Secret")),
            "KindNotFound",
            vec!["spec.references[0].targets[0]", "`v1`"],
        ),
        (
            path("spec.volumes[*].secret.secretname"),
            "InvalidPath",
            vec!["spec.references[0].paths[0]", "no field `secretname`", "did you mean `secretName`?"],
        ),
        (path("spec.volumes.secret.secretName"), "InvalidPath", vec!["[*]"]),
        (path("spec.volumes[?@.nmae == 'a'].secret.secretName"), "InvalidPath", vec!["nmae"]),
        (path("spec..secretNmae"), "InvalidPath", vec!["secretNmae"]),
        (path("spec.priority"), "InvalidPath", vec!["spec.priority"]),
        (path("spec.volumes[*"), "InvalidPath", vec!["spec.references[0].paths[0]"]),
        (path(&["a"; 33].join(".")), "InvalidPath", vec!["32"]),
        (
            referrers(json!([POD.json(), DEPLOYMENT.json()])),
            "InvalidPath",
            vec!["spec.referrers[1]", "Deployment"],
        ),
        (
            referrers(json!([POD.with(json!({"root": "template"}))])),
            "InvalidPath",
            vec!["spec.referrers[0].root"],
        ),
    ]
}

#[test]
fn a_policy_that_was_never_valid_says_why_and_touches_nothing() {
    let world = World::start();
    let (proxy, operator) = world.proxied_operator();
    let unsupported = [
        POD,
        EVENT,
        Kind("v1", "Event"),
        Kind("v1", "ComponentStatus"),
        Kind("authentication.k8s.io/v1", "TokenReview"),
        NAMESPACE,
        CRD,
        SERVICE_ACCOUNT,
    ];
    let unsupported = unsupported.map(|kind| (spec(POD, PATH, kind), "UnsupportedTarget", vec![kind.1]));
    world.secret("default", "default");
    world.pod("default", "default", &["default"]);
    for (number, (spec, reason, parts)) in mistakes().into_iter().chain(unsupported).enumerate() {
        let policy = world.put(&POLICY.named(&format!("wrong-{number}")), spec);
        assert_mentions(&world.not_ready(&policy, reason), &parts);
        world.condition(&policy, "Stalled", "True", None);
        assert_mentions(&world.event(&policy, reason), &parts);
        assert_eq!(items(&world.get(&policy)["status"]["guardedKinds"]), [] as [Value; 0]);
    }
    let on_targets = On::any().verb("patch").when(|patch| !patch.resource.starts_with("referencepolicies"));
    assert_eq!(proxy.requests(&on_targets).len(), 0);
    operator.ready().unwrap();

    // Nor do they pause a policy that guards the same kind.
    world.put(&POLICY.named("wrong-0"), pods_hold_secrets());
    world.hold(&SECRET.at("default", "default"));
    world.delete(&POD.at("default", "default"));
    world.gone(&SECRET.at("default", "default"));
}

#[test]
fn a_wrong_group_version_kind_or_path_is_never_read_as_no_referrers() {
    let world = World::start();
    let mut operator = world.operator(&[]);
    let policy = world.policy("pods", pods_hold_secrets());
    let [held, live] = ["held", "live"].map(|name| world.secret("default", name));
    let pod = world.pod("default", "web", &["held", "live"]);
    world.protected(&live);
    world.hold(&held);

    for (number, (spec, reason, parts)) in mistakes().into_iter().enumerate() {
        world.put(&policy, spec);
        assert_mentions(&world.not_ready(&policy, reason), &parts);
        if number % 5 == 0 {
            // A new process has only the policy's status to go by.
            operator.kill();
            operator = world.operator(&[]);
        }
        world.barrier();
        world.assert_held(&held);
        world.assert_protected(&live, true);
    }
    world.policy("pods", pods_hold_secrets());
    world.delete(&pod);
    world.gone(&held);
    world.unprotected(&live);
}

#[test]
fn a_policy_recovers_by_itself_once_its_kind_and_its_rights_arrive() {
    let world = World::start();
    let read = [rule("test.example", "apps", "list watch"), rule("", "secrets", "list watch")];
    world.restrict_operator(&read);
    let _operator = world.operator(&[]);
    let enforcing = spec(APP, "spec.secret", SECRET);
    let policy = world.put(&POLICY.named("apps"), merged(enforcing.clone(), json!({"mode": "Audit"})));
    assert_mentions(&world.not_ready(&policy, "KindNotFound"), &["App"]);

    world.define(APP);
    world.ready(&policy);
    let secret = world.secret("default", "db");
    world.put(&APP.at("default", "app"), json!({"secret": "db"}));
    world.counts(&policy, &[("protected", 1)]);
    world.put(&policy, enforcing);
    assert_mentions(&world.not_ready(&policy, "Forbidden"), &["`patch` on `secrets`"]);
    // What was only audited must not pass for protected.
    world.counts(&policy, &[("protected", 0)]);

    world.restrict_operator(&[&read[..], &[rule("", "secrets", "patch")]].concat());
    world.ready(&policy);
    world.condition(&policy, "Stalled", "False", None);
    world.protected(&secret);
}
