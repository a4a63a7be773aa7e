//! Paths against OpenAPI schemas.

use refguard::compile::{Compiled, Schemas, compile};
use serde_json::{Value, json};

use crate::support::*;

pub fn schemas(app_spec: &Value) -> Schemas {
    let top = |kind, spec: &Value| {
        let names = json!([{"group": "test.example", "version": "v1", "kind": kind}]);
        json!({"type": "object", "properties": {"spec": spec}, "x-kubernetes-group-version-kind": names})
    };
    let tree = fields(&json!({"leaf": {"type": "string"}, "branch": {"$ref": "#/components/schemas/Tree"}}));
    let fleet = fields(&json!({"template": fields(&json!({"token": {"type": "string"}}))}));
    let all = json!({"App": top("App", app_spec), "Fleet": top("Fleet", &fleet), "Tree": tree});
    [(
        "apis/test.example/v1".into(),
        serde_json::from_value(json!({"components": {"schemas": all}})).unwrap(),
    )]
    .into()
}

pub fn fields(properties: &Value) -> Value {
    json!({"type": "object", "properties": properties})
}

fn compiled(changes: &Value) -> Compiled {
    let text = json!({"type": "string"});
    let volume = fields(&json!({"type": text, "secret": fields(&json!({"secretName": text}))}));
    let spec = fields(&json!({
        "token": text,
        "replicas": {"type": "integer"},
        "names": {"type": "array", "items": text},
        "owner": fields(&json!({"name": text})),
        "vault": fields(&json!({"name": text, "namespace": text})),
        "volumes": {"type": "array", "items": volume},
        "byRole": {"type": "object", "additionalProperties": fields(&json!({"key": text}))},
        "values": {"type": "object", "x-kubernetes-preserve-unknown-fields": true},
        "tree": {"allOf": [{"$ref": "#/components/schemas/Tree"}]},
    }));
    compile(&policy("p", changes), &catalog(), Some(&schemas(&spec)))
}

fn problems(changes: &Value) -> Vec<String> {
    compiled(changes).problems.iter().map(ToString::to_string).collect()
}

fn of_path(path: &str) -> Vec<String> {
    problems(&json!({"referrers/0/root": "spec", "references/0/paths": [path]}))
}

#[test]
fn a_path_that_can_find_a_reference_fits() {
    for path in [
        "token",
        "names",
        "names[0]",
        "names[1:]",
        "owner",
        "*.name",
        "['token','owner']",
        "volumes[*].secret.secretName",
        "volumes[?@.type == 'tls' && @.secret].secret.secretName",
        "volumes..secretName",
        "byRole.anything.key",
        "byRole[*].key",
        "values.any[*].thing[0].at.all",
        "tree.branch.branch.leaf",
        "tree..leaf",
    ] {
        assert_eq!(of_path(path), [""; 0], "{path}");
    }
}

#[test]
fn a_misfit_says_how_to_mend_it() {
    for (path, expected) in [
        (
            "volumes[*].secret.secretname",
            "no field `secretname` under `volumes[*].secret`; did you mean `secretName`?",
        ),
        ("tokne", "no field `tokne` at the start of the path; did you mean `token`?"),
        ("volumes.secret", "no field `secret` under `volumes`; it is a list, so write `volumes[*].secret`"),
        ("volumes['a-b']", "no field `a-b` under `volumes`; it is a list, so write `volumes[*]['a-b']`"),
        ("token.name", "no field `name` under `token`; it has no fields, so end the path there"),
        ("owner[0]", "`owner` is not a list; drop the brackets after it"),
        ("replicas", "`replicas` is not a string, so it cannot name an object"),
        (
            "volumes[*].secret",
            "`volumes[*].secret` is an object with no `name`; go on to one of `secretName`",
        ),
        ("volumes[?@.tpye == 'tls'].type", "no field `tpye` under `volumes[*]`; did you mean `type`?"),
        ("owner['name','nmae']", "no field `nmae` under `owner`; did you mean `name`?"),
        ("byRole.admin.password", "no field `password` under `byRole.admin`; it has `key`"),
        ("tree..laef", "no field `laef` under `tree`; did you mean `leaf`?"),
        (
            "..tokne",
            "no field `tokne` at any depth; did you mean `token`? If it is a key in a map, name the map",
        ),
    ] {
        assert_eq!(of_path(path), [format!("spec.references[0].paths[0]: {expected}")]);
    }
}

#[test]
fn each_path_must_fit_some_kind_and_each_kind_some_path() {
    let both = |paths: Value| json!({"referrers": [kind("App"), kind("Fleet")], "references/0/paths": paths});
    assert_eq!(problems(&both(json!(["spec.token", "spec.template.token"]))), [""; 0]);
    assert!(problems(&both(json!(["spec.token"])))[0].starts_with("spec.referrers[1]: no path fits Fleet"));
    let mut with_expression = both(json!(["spec.token"]));
    with_expression["references/0/expression"] = "'x'".into();
    assert_eq!(problems(&with_expression), [""; 0]);
    let wrong_root = json!({"referrers/0/root": "spce", "references/0/paths": ["token"]});
    assert!(problems(&wrong_root)[0].starts_with("spec.referrers[0].root: no field `spce`"));
}

#[test]
fn a_name_that_is_taken_from_beside_its_namespace_gets_a_hint() {
    let hints = |path: &str, namespace: Option<&str>| {
        compiled(&json!({"references/0/paths": [path], "references/0/namespace": namespace})).hints.len()
    };
    assert_eq!(hints("spec.vault.name", None), 1);
    assert_eq!(
        [hints("spec.vault", None), hints("spec.owner.name", None), hints("spec.vault.name", Some("a"))],
        [0; 3]
    );
}
