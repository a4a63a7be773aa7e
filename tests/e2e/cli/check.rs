//! `check` against a cluster: its preview must be what then happens.

use super::*;

fn policy(name: &str, spec: &Value) -> String {
    serde_saphyr::to_string(&POLICY.named(name).with(json!({"spec": spec}))).unwrap()
}

#[test]
fn check_previews_what_applying_then_does() {
    let world = World::start();
    [APP, WIDGET].into_iter().for_each(|kind| world.define(kind));
    let _operator = world.operator(&[]);
    let terminal = Terminal::new(world.sandbox());
    let check = |name, spec: &Value, code| terminal.answer("check -f -", &policy(name, spec), code);

    check("typo", &spec(POD, "spec.volumes[*].secret.secretname", SECRET), 1);
    check("typo", &spec(Kind("v1", "Deployment"), "spec.x", SERVICE_ACCOUNT), 1);
    snapshot!("check_mistakes", terminal);

    let put = |kind: Kind, name, spec| world.put(&kind.at("default", name), spec);
    let [pool, cache, spare] =
        ["pool", "cache", "spare"].map(|name| put(WIDGET, name, json!({"secret": name})));
    put(APP, "shop", json!({"widgets": ["pool", "cache", "absent", "elsewhere/pool"], "spare": "spare"}));
    let apps = spec(APP, "spec.widgets", WIDGET);
    check("apps", &merged(apps.clone(), json!({"mode": "Audit"})), 0);
    check("apps", &apps, 0);
    assert!(!world.exists(&POLICY.named("apps")));
    world.policy("apps", apps.clone());
    world.policy("widgets", spec(WIDGET, "spec.secret", SECRET));
    let password = secret(&world, "default", "pool");
    world.protected(&cache);
    [&pool, &password].into_iter().for_each(|key| world.hold(key));
    check("apps", &apps, 0);
    check("apps", &merged(apps, json!({"onDelete": "Deny"})), 0);

    let edited = spec(APP, "spec.spare", WIDGET);
    check("apps", &edited, 1);
    world.assert_held(&pool);
    world.policy("apps", edited);
    [&pool, &password].into_iter().for_each(|key| world.gone(key));
    world.unprotected(&cache);
    world.protected(&spare);

    world.label(&cache, "leaky", Some("yes"));
    let target = WIDGET.with(json!({"selector": {"matchLabels": {"leaky": "yes"}}}));
    let leaks = |path| {
        let references = json!([{"targets": [target], "paths": [path]}]);
        json!({"protect": "Never", "deleteUnreferencedAfter": "1h", "referrers": [APP.json()], "references": references})
    };
    check("leaks", &leaks("spec.spare"), 0);
    check("leaks", &leaks("spec.sparr"), 0);
    snapshot!("check_preview", terminal);

    let tenant = Terminal::of_tenant(&world, &[rule("test.example", "widgets", "list")]);
    let shown = tenant.answer("check -f -", &policy("apps", &spec(APP, "spec.spare", WIDGET)), 1);
    assert!(!shown.contains("would"), "{shown}");
    assert_mentions(&tenant.take(), &["may not list `apps.test.example`"]);

    // Only discovery knows a plural that is not regular.
    terminal.answer(
        "rbac -f -",
        &policy("odd", &spec(Kind("later.example/v1", "Proxy"), "spec.x", Kind("v1", "Endpoints"))),
        0,
    );
    let mut crd = Kind("test.example/v1", "Mouse").crd("Namespaced", &free_form());
    (crd["metadata"]["name"], crd["spec"]["names"]["plural"]) = (json!("mice.test.example"), json!("mice"));
    world.apply(&crd);
    terminal.write("mice.yaml", policy("mice", &spec(APP, "spec.x", Kind("test.example/v1", "Mouse"))));
    wait("the role names mice", || {
        terminal.data("rbac -f mice.yaml").to_string().contains(r#"["mice"]"#).then_some(()).context("no")
    });
    snapshot!("rbac_with_a_cluster", terminal);
}

#[test]
fn check_waits_for_a_schema_and_warns_of_rights_that_no_role_gives() {
    let world = World::start();
    world.apply_yaml(&fs::read_to_string(repository("config/default/rbac.yaml")).unwrap()).unwrap();
    let proxy = world.proxy();
    let terminal = Terminal { kubeconfig: proxy.kubeconfig().into(), ..Terminal::new(world.sandbox()) };
    let enforcing = policy("pods", &pods_hold_secrets());
    let auditing = policy("pods", &merged(pods_hold_secrets(), json!({"mode": "Audit"})));
    let role_for = |policy| Terminal::new(world.sandbox()).answer("rbac -f -", policy, 0);

    let schemas = On::any().when(|it| it.path.starts_with("/openapi/"));
    let unpublished = proxy.inject(schemas.times(2), Fault::Status(404));
    terminal.answer("check -f -", &enforcing, 0);
    unpublished.struck(2).unwrap();

    world.apply_yaml(&role_for(&auditing)).unwrap();
    terminal.answer("check -f -", &auditing, 0);
    terminal.answer("check -f -", &enforcing, 0);
    let role = role_for(&enforcing);
    terminal.answer("check -f -", &format!("{enforcing}---\n{role}"), 0);
    // A role in the file takes the place of the cluster's.
    world.apply_yaml(&role).unwrap();
    terminal.answer("check -f -", &format!("{enforcing}---\n{}", role.replace("secrets", "services")), 0);
    snapshot!("check_rights", terminal);
}
