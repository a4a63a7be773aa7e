//! What `-f` takes, and what it refuses. These need no cluster.

use super::*;

pub const POLICY_YAML: &str = "\
apiVersion: refguard.io/v1alpha1
kind: ReferencePolicy
metadata:
  name: pods
spec:
  referrers:
    - apiVersion: v1
      kind: Pod
  references:
    - targets:
        - apiVersion: v1
          kind: Secret
      paths:
        - spec.volumes[*].secret.secretName
";

#[test]
fn a_policy_reads_the_same_however_it_was_saved() {
    let sandbox = Sandbox::new().unwrap();
    let terminal = Terminal::new(&sandbox);
    let object = &documents(POLICY_YAML)[0];
    let other = SECRET.at("default", "db").with(json!({"data": {"password": PASSWORD}}));
    let list = json!({"apiVersion": "v1", "kind": "List", "items": [other, object]});
    let exported = merged(
        object.clone(),
        json!({"metadata": {"uid": "1", "creationTimestamp": null}, "status": {"held": 1}}),
    );
    let forms = [
        POLICY_YAML.replace('\n', "\r\n").into_bytes(),
        format!("\u{feff}{POLICY_YAML}").into_bytes(),
        format!("\u{feff}{POLICY_YAML}").encode_utf16().flat_map(u16::to_le_bytes).collect(),
        format!("# first\n---\n---\n{other}\n---\n{POLICY_YAML}---\n# last\n").into_bytes(),
        POLICY_YAML
            .replace("- apiVersion: v1\n      kind: Pod", "- {<<: {apiVersion: v1}, kind: Pod, when: null}")
            .into_bytes(),
        format!("{object:#}").replace("  ", "\t").into_bytes(),
        list.to_string().into_bytes(),
        serde_saphyr::to_string(&list).unwrap().into_bytes(),
        exported.to_string().into_bytes(),
        POLICY_YAML.replace("spec:\n", "spec:\n  mode:\n").into_bytes(),
        format!("{}{POLICY_YAML}", format!("{other}\n---\n").repeat(2000)).into_bytes(),
    ];
    let expected = terminal.answer("rbac --offline -f -", POLICY_YAML, 0);
    assert_mentions(&expected, &["secrets", "pods"]);
    terminal.write("folder/notes.txt", "not: [yaml");
    terminal.write("folder/nested.yaml/other.yaml", "not: [yaml");
    for form in forms {
        terminal.write("folder/policy.yml", &form);
        assert_eq!(
            terminal.run("rbac --offline -f folder", 0),
            expected,
            "{}",
            String::from_utf8_lossy(&form)
        );
    }
}

#[test]
fn a_mistake_is_named_with_its_file_and_line() {
    let sandbox = Sandbox::new().unwrap();
    let terminal = Terminal::new(&sandbox);
    terminal.write("policy.yaml", POLICY_YAML);
    terminal.run("check --offline -f policy.yaml", 0);
    terminal.run("check --offline -f policy.yaml -f policy.yaml", 1);
    let edits = [
        ("paths:", "path:"),
        ("  referrers:", "  referers:"),
        ("spec:\n", "spec:\n  mode: audit\n  colour: red\n"),
        ("kind: Pod", "kind: Pod\n      ifInstalled: 'true'"),
        ("kind: Pod", "kind: Pod\n      when: object.spec.("),
        ("kind: Pod", "kind: Pod\n      kind: Job"),
        ("kind: Secret", "kind: Secret\n          selector: {matchLabels: {tier: 1}}"),
        ("kind: Secret", "kind: Pod"),
        ("[*]", "[*"),
        ("paths:\n        -", "paths:"),
        ("spec:\n", "spec:\n  deleteUnreferencedAfter: 10m\n"),
        ("spec:\n", "spec:\n  deleteUnreferencedAfter: 7d\n"),
        ("- apiVersion: v1", "- apiVersion: acme.example"),
        ("paths:\n        - spec.volumes[*].secret.secretName", "paths: [spec.volumes[*].name]"),
        ("name: pods", "name: My Pods"),
        ("v1alpha1", "v1"),
        ("kind: ReferencePolicy", "kind: ReferencePolcy"),
    ];
    for (right, wrong) in edits {
        terminal.write("policy.yaml", POLICY_YAML.replacen(right, wrong, 1));
        terminal.run("check --offline -f policy.yaml", 1);
    }
    terminal.answer("check --offline -f -", &format!("kind: Secret\ndata:\n  password: {PASSWORD}: x\n"), 1);
    terminal.answer("check --offline -f -", "# nothing\n", 1);
    terminal.answer("check --offline -f -", &"[".repeat(10_000), 1);
    terminal.run("check --offline -f absent.yaml", 1);
    snapshot!("check_offline", terminal);
}
