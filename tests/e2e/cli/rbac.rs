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
