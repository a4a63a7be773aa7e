//! `onDelete: Deny`, the warning on a delete that will wait, and the guard against `kubectl replace`.

use testbed::binaries::Tool;

use crate::support::*;

const BINDING: Kind = Kind("admissionregistration.k8s.io/v1", "ValidatingAdmissionPolicyBinding");
const BINDINGS: [&str; 3] = ["refguard-deny-delete", "refguard-warn-delete", "refguard-keep-finalizer"];

fn denying(spec: Value) -> Value {
    merged(spec, json!({"onDelete": "Deny"}))
}

fn admitting() -> (Operator, World) {
    let world = World::start();
    world.define(APP);
    world.manifest("admission");
    (world.operator(&[]), world)
}

/// Waits until a binding matches exactly these resources. With none it must not exist, or it would match all.
#[track_caller]
fn bound(world: &World, name: &str, expected: &[&str]) {
    let key = BINDING.named(name);
    if expected.is_empty() {
        return world.gone(&key);
    }
    world.until(&key, &format!("matches {expected:?}"), |binding| {
        let rules = items(&binding["spec"]["matchResources"]["resourceRules"]);
        let mut resources: Vec<_> =
            rules.iter().flat_map(|rule| items(&rule["resources"])).filter_map(Value::as_str).collect();
        resources.sort_unstable();
        resources == expected
    });
}

/// Pastes the command at the end of a message into a shell, and returns what it prints.
fn paste(world: &World, message: &str) -> String {
    let (_, arguments) = message.trim().rsplit_once("kubectl refguard ").expect("the message has a command");
    let mut shell = world.sandbox().command("sh");
    Output::of(shell.args(["-c", &format!("\"$0\" {arguments}")]).arg(refguard())).ok().unwrap()
}

#[test]
fn deny_refuses_a_delete_only_while_the_target_is_referenced() {
    let (_operator, world) = admitting();
    world.policy("hold", pods_hold_secrets());
    world.policy("deny", denying(merged(spec(APP, "spec.uses", SECRET), json!({"protect": "Always"}))));
    let [secret, idle] = ["db", "idle"].map(|name| world.secret("default", name));
    let pod = world.pod("default", "web", &["db"]);
    let app = world.put(&APP.at("default", "shop"), json!({"uses": "db"}));
    let message = world.refused(&secret);
    assert_mentions(&message, &["secret/db is in use and was not deleted"]);
    assert_mentions(&paste(&world, &message), &["shop", "web"]);

    world.protected(&idle);
    world.delete(&idle);
    world.gone(&idle);

    // Only the policy that holds is left with a reference.
    world.delete(&app);
    world.deletable(&secret);
    world.hold(&secret);
    world.delete(&pod);
    world.gone(&secret);

    world.policy("roles", denying(spec(APP, "spec.uses", CLUSTER_ROLE)));
    let awkward = "it's;$(false)";
    let role = world.apply(&CLUSTER_ROLE.named(awkward).bare());
    world.put(&app, json!({"uses": awkward}));
    assert_mentions(&paste(&world, &world.refused(&role)), &["shop"]);
}

#[test]
fn deny_holds_until_the_admission_policies_are_installed() {
    let world = World::start();
    let _operator = world.operator(&[]);
    let policy = world.put(&POLICY.named("pods"), denying(pods_hold_secrets()));
    assert_mentions(&world.not_ready(&policy, "AdmissionMissing"), &["refguard manifests admission"]);
    let [early, late] = ["early", "late"].map(|name| world.secret("default", name));
    let pod = world.pod("default", "web", &["early", "late"]);
    world.hold(&early);
    world.marked_held(&early);
    let freed = world.secret("default", "freed");
    let job = world.pod("default", "job", &["freed"]);
    world.hold(&freed);
    world.delete(&job);
    world.gone(&freed);

    world.manifest("admission");
    world.ready(&policy);
    world.refused(&late);
    // Already Terminating, so there is nothing left to refuse.
    world.hold(&early);

    world.delete(&Kind(BINDING.0, "ValidatingAdmissionPolicy").named(BINDINGS[0]));
    world.not_ready(&policy, "AdmissionMissing");
    world.delete(&pod);
    world.gone(&early);
    world.until(&late, "has neither finalizer", |secret| finalizers(secret).is_empty());
}

#[test]
fn deny_keeps_namespaces_and_definitions_with_their_contents() {
    let (_operator, world) = admitting();
    world.define(WIDGET);
    let references = json!([
        {"targets": [NAMESPACE.json()], "paths": ["spec.namespace"]},
        {"targets": [CRD.json()], "paths": ["spec.definition"]},
    ]);
    world.policy("apps", denying(json!({"referrers": [APP.json()], "references": references})));
    let targets = [NAMESPACE.named(world.namespace("shop")), WIDGET.crd_key()];
    let app =
        world.put(&APP.at("default", "app"), json!({"namespace": "shop", "definition": targets[1].name}));
    for target in &targets {
        assert_ne!(paste(&world, &world.refused(target)), "");
    }
    world.delete(&app);
    for target in &targets {
        world.deletable(target);
        world.delete(target);
    }
}

#[test]
fn bindings_match_only_the_guarded_kinds_and_are_put_back() {
    let (_operator, world) = admitting();
    let bindings = |denied: &[&str], guarded: &[&str]| {
        bound(&world, BINDINGS[0], denied);
        BINDINGS[1..].iter().for_each(|name| bound(&world, name, guarded));
    };
    world.policy("audit", denying(merged(spec(APP, "spec.uses", SERVICE_ACCOUNT), json!({"mode": "Audit"}))));
    bindings(&[], &[]);
    let hold = world.policy("hold", pods_hold_secrets());
    bindings(&[], &["secrets"]);
    let deny = world.policy("deny", denying(spec(APP, "spec.uses", CONFIG_MAP)));
    bindings(&["configmaps"], &["configmaps", "secrets"]);

    world.delete(&BINDING.named(BINDINGS[0]));
    world.patch(&BINDING.named(BINDINGS[1]), &json!({"spec": {"matchResources": null}}));
    bindings(&["configmaps"], &["configmaps", "secrets"]);

    world.delete(&deny);
    bindings(&[], &["secrets"]);
    world.delete(&hold);
    bindings(&[], &[]);
}

#[test]
fn a_delete_that_will_wait_warns_and_only_a_deliberate_update_completes_it() {
    let (operator, world) = admitting();
    world.policy("pods", pods_hold_secrets());
    let [secret, _] = ["db", "unused"].map(|name| world.secret("default", name));
    world.pod("default", "web", &["db"]);
    world.protected(&secret);
    let warning = wait("a delete warns", || {
        let output = world.try_kubectl(&["delete", "secret/db", "--dry-run=server"])?;
        ensure!(output.code == Some(0) && !output.stderr.is_empty(), "{output:?}");
        Ok(output.stderr)
    });
    assert_mentions(&warning, &["Warning", "secret/db is protected"]);
    assert_mentions(&paste(&world, &warning), &["web"]);
    assert_eq!(world.try_kubectl(&["delete", "secret/unused"]).unwrap().stderr, "");

    let replace = |flags: &[&str]| {
        let mut kubectl = world.tool(Tool::Kubectl).unwrap();
        Output::with_input(kubectl.args(["replace", "-f", "-"]).args(flags), &secret.bare().to_string())
    };
    replace(&[]).ok().unwrap();
    world.hold(&secret);
    world.marked_held(&secret);
    drop(operator);
    wait("a replace is refused", || {
        replace(&["--dry-run=server"]).ok().err().context("it would be accepted")
    });
    assert_mentions(&replace(&[]).stderr, &["still in use", "kubectl refguard why secret/db -n default"]);
    world.patch(&secret, &json!({"stringData": {"password": "rotated"}}));
    world.assert_held(&secret);

    world.set_finalizers(&secret, &[]);
    assert!(!world.exists(&secret));
}

#[test]
fn deny_goes_on_refusing_while_a_new_operator_cannot_check_the_policy() {
    let (operator, world) = admitting();
    let policy = world.policy("deny", denying(spec(APP, "spec.uses", SECRET)));
    let secret = world.secret("default", "db");
    world.put(&APP.at("default", "shop"), json!({"uses": "db"}));
    world.refused(&secret);
    drop(operator);

    let proxy = world.proxy();
    let reviews = On::resource("selfsubjectaccessreviews").when(|review| review.body.contains("\"apps\""));
    let _failing = proxy.inject(reviews, Fault::Status(500));
    let _operator = world.operator_at(proxy.kubeconfig(), &[]);
    world.not_ready(&policy, "Unavailable");
    world.define(WIDGET);
    world.policy("other", denying(spec(WIDGET, "spec.uses", WIDGET)));
    bound(&world, BINDINGS[0], &["secrets", "widgets"]);
    world.refused(&secret);
}

#[test]
fn deny_guards_a_webhook_configuration() {
    const WEBHOOKS: Kind = Kind(BINDING.0, "ValidatingWebhookConfiguration");
    let (_operator, world) = admitting();
    world.policy("deny", denying(spec(APP, "spec.uses", WEBHOOKS)));
    world.put(&APP.at("default", "shop"), json!({"uses": "hooks"}));
    world.refused(&world.apply(&WEBHOOKS.named("hooks").bare()));
}

#[test]
fn a_client_side_apply_with_other_finalizers_does_not_complete_a_deletion() {
    let (_operator, world) = admitting();
    world.policy("apps", spec(APP, "spec.uses", APP));
    let target = APP.at("default", "db");
    let apply = |flags: &[&str]| {
        let manifest = target.with(json!({"metadata": {"finalizers": [FOREIGN]}, "spec": {}}));
        let mut kubectl = world.tool(Tool::Kubectl).unwrap();
        Output::with_input(kubectl.args(["apply", "-f", "-"]).args(flags), &manifest.to_string())
    };
    apply(&[]).ok().unwrap();
    world.put(&APP.at("default", "shop"), json!({"uses": "db"}));
    world.hold(&target);
    world.marked_held(&target);
    wait("an apply is refused", || apply(&["--dry-run=server"]).ok().err().context("it would be accepted"));
    assert_mentions(&apply(&[]).stderr, &["still in use", "apply --server-side"]);
    apply(&["--server-side"]).ok().unwrap();
    world.assert_held(&target);
}
