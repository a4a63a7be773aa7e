//! `rbac`, and the roles that ship with policies.

use super::{files::POLICY_YAML, *};

#[test]
fn each_preset_and_example_ships_exactly_the_role_that_rbac_computes() {
    let sandbox = Sandbox::new().unwrap();
    let terminal = Terminal::new(&sandbox);
    let folders =
        ["config/policies", "config/examples"].map(|folder| fs::read_dir(repository(folder)).unwrap());
    let files: Vec<_> = folders.into_iter().flatten().map(|entry| entry.unwrap().path()).collect();
    assert!(files.len() > 1);
    for file in files {
        let text = fs::read_to_string(&file).unwrap();
        let (shipped, computed) =
            (documents(&text), documents(&terminal.answer("rbac --offline -f -", &text, 0)));
        assert_eq!(shipped[0]["metadata"], computed[0]["metadata"]);
        assert_eq!(rights(&shipped[0]), rights(&computed[0]), "{}", file.display());
    }
}

#[test]
fn each_file_gets_a_role_and_that_of_an_audit_only_reads() {
    let sandbox = Sandbox::new().unwrap();
    let terminal = Terminal::new(&sandbox);
    terminal.write("policies/a.yaml", POLICY_YAML);
    terminal.write("policies/b.yaml", POLICY_YAML.replace("pods\nspec:", "trial\nspec:\n  mode: Audit"));
    let printed = documents(&terminal.run("rbac --offline -f policies", 0));
    assert_eq!(terminal.data("rbac --offline -f policies")["items"], json!(printed));
    terminal.answer("rbac --offline -f -", &POLICY_YAML.replace("Secret", "Event"), 1);
    snapshot!("rbac", terminal);

    terminal.write("odd.yaml", POLICY_YAML.replace("name: pods", "name: policies"));
    let name = terminal.data("rbac --offline -f odd.yaml")["metadata"]["name"].take();
    let installed = documents(&fs::read_to_string(repository("config/default/rbac.yaml")).unwrap());
    assert!(name.is_string() && installed.iter().all(|it| it["metadata"]["name"] != name), "{name}");
}

#[test]
fn a_role_keeps_a_dropped_kind_until_the_policy_has_let_go_of_it() {
    let world = World::start();
    world.apply_yaml(&read("config/default/rbac.yaml")).unwrap();
    let terminal = Terminal::new(world.sandbox());
    let policy = world.put(&POLICY.named("pods"), pods_hold_secrets());
    let guard = |kinds: &[&str]| {
        let status = json!({"status": {"guardedKinds": kinds}}).to_string();
        world.kubectl(&[
            "patch",
            "refpol",
            &policy.name,
            "--subresource=status",
            "--type=merge",
            "-p",
            &status,
        ]);
    };
    let edited = POLICY_YAML.replace("Secret", "ConfigMap");
    let role = |input: &str| terminal.answer("rbac -f -", input, 0);

    guard(&["Secret"]);
    let generous = role(&edited);
    assert_mentions(&generous, &["secrets", "configmaps"]);
    assert_mentions(&role(&world.kubectl(&["get", "refpol", "pods", "-o", "yaml"])), &["secrets", "patch"]);
    let least = terminal.answer("rbac --offline -f -", &edited, 0);
    terminal.take();
    terminal.answer("check -f -", &format!("{edited}---\n{least}"), 0);
    assert_mentions(&terminal.take(), &["all that it needs on `secrets`"]);

    let lead = edited.replace("name: pods", "name: lead");
    let audited = format!("{lead}---\n{}", edited.replace("pods\nspec:", "pods\nspec:\n  mode: Audit"));
    let shared = role(&audited);
    assert_mentions(&shared, &["secrets", "lead,pods"]);
    world.apply_yaml(&shared).unwrap();
    assert_mentions(&role(&lead), &["secrets", "lead,pods"]);

    terminal.write("split/a.yaml", &lead);
    terminal.write("split/b.yaml", audited.split_once("---\n").unwrap().1);
    assert_eq!(documents(&terminal.run("rbac -f split", 0))[0], documents(&role(&lead))[0]);

    let mut unserved = WIDGET.crd("Namespaced", &free_form());
    unserved["spec"]["versions"][0]["served"] = false.into();
    world.apply(&unserved);
    guard(&["Widget.test.example"]);
    terminal.take();
    role(&edited);
    assert_mentions(&terminal.take(), &["guards Widget.test.example, which is not served"]);
    guard(&["Secret", "Widget.test.example"]);
    let proxy = world.proxy();
    let _refused = proxy.inject(On::list("customresourcedefinitions"), Fault::Status(403));
    let restricted = format!("rbac -f - --kubeconfig {}", proxy.kubeconfig().display());
    assert_mentions(&terminal.answer(&restricted, &edited, 0), &["secrets"]);
    assert_mentions(&terminal.take(), &["any guarded kind that is not served now", "403"]);

    guard(&["ConfigMap"]);
    assert_eq!(role(&edited), least);
    guard(&[]);
    assert_eq!(role(&lead), terminal.answer("rbac --offline -f -", &lead, 0));
}
