use std::assert_matches;

use serde_json::json;

use super::*;

/// Evaluates on just the fields that the expression is found to read, as the operator does.
fn evaluate(source: &str, object: &Value) -> Result<Value, String> {
    let expression = Expression::compile(source).unwrap_or_else(|error| panic!("{source}: {error}"));
    expression.evaluate(&Input::new(object, &Fields::covering(&expression.trails)))
}

#[test]
fn expressions_behave_as_they_do_in_kubernetes() {
    let object = json!({
        "metadata": {"name": "web", "annotations": {"a/b": "x,y"}},
        "spec": {"replicas": 2, "gone": null, "items": [{"name": "a"}, {"name": "b", "on": true}]},
    });
    for (source, expected) in [
        ("object.spec.replicas + 1 == 3 && object.spec.replicas - 5 < 0", json!(true)),
        ("object.spec.?gone.?deeper.orValue('none')", json!("none")),
        ("has(object.spec.gone) || has(object.status)", json!(false)),
        ("object.?status.name", json!(null)),
        ("object.metadata.?name", json!("web")),
        ("object.metadata.?name.optMap(n, n + '-tls')", json!("web-tls")),
        ("object.metadata.annotations[?'a/b'].orValue('').split(',')", json!(["x", "y"])),
        (
            "object.spec.items.filter(i, i.?on.orValue(false)).map(i, i.name + '-' + object.metadata.name)",
            json!(["b-web"]),
        ),
        ("lists.range(object.spec.replicas).map(i, 'data-' + string(i))", json!(["data-0", "data-1"])),
        ("'%s-%d'.format([object.metadata.name, 1]).upperAscii().replace('-', '.')", json!("WEB.1")),
        ("cel.bind(n, object.metadata.name, {'name': n, ?'kind': object.?kind})", json!({"name": "web"})),
        ("object.metadata.annotations.transformMap(k, v, v + '!')['a/b']", json!("x,y!")),
        ("[['b'], [?optional.of('a'), 'b']].flatten().distinct().sort().join('+')", json!("a+b")),
        (
            "type(object.spec.replicas) == int && math.greatest(1, 2) == 2 && size(object.spec) == 2",
            json!(true),
        ),
        (
            "object.metadata.name.matches('^w') && sets.contains([1, 2], [1]) && 'name' in object.metadata",
            json!(true),
        ),
        ("object.?spec.hasValue() && object.?x.or(optional.of(1)).value() == 1", json!(true)),
    ] {
        // Inside a loop, more operands are metered.
        assert_eq!(evaluate(&format!("[0].map(_n, {source})"), &object), Ok(json!([expected])), "{source}");
        assert_eq!(evaluate(source, &object), Ok(expected), "{source}");
    }
}

#[test]
fn unknown_names_are_refused_even_where_evaluation_never_goes() {
    let refused = |source| Expression::compile(source).unwrap_err();
    assert_eq!(refused("false && object.x.lowercase()"), Error::UnknownFunction("lowercase".into()));
    assert_eq!(refused("self.spec.x"), Error::UnknownVariable("self".into()));
    assert_eq!(refused("[1].map(x, x) + [x]"), Error::UnknownVariable("x".into()));
    assert_matches!(refused("object.spec."), Error::Syntax(_));
}

#[test]
fn what_could_exhaust_time_or_memory_is_refused() {
    for source in [
        format!("'a'{}", ".replace('a', 'aaaaaaaaaa')".repeat(9)),
        format!("object.x{}", ".replace('', object.x)".repeat(4)),
        format!("[object.x]{}", ".map(x, x + x)".repeat(20)),
        format!("{}x{}", "cel.bind(x, 'ab', ".to_owned() + &"cel.bind(x, x + x, ".repeat(11), ")".repeat(12)),
        "object.a.all(a, object.a.all(b, object.a.all(c, object.a.all(d, true))))".into(),
        "lists.range(1000).all(a, lists.range(1000).all(b, true))".into(),
        "lists.range(100000000)".into(),
        ["object.x"; 400].join(" + "),
    ] {
        let outcome = Expression::compile(&source);
        assert_matches!(outcome, Err(Error::TooCostly(_) | Error::Syntax(_)), "{source}");
    }
    assert!(Expression::compile(&format!("{}1{}", "(".repeat(2000), ")".repeat(2000))).is_err());
}

#[test]
fn a_large_object_cannot_multiply_itself() {
    let object = json!({"text": "a".repeat(500_000), "list": vec![1; 5000]});
    for source in [
        "object.text.replace('a', object.text)",
        "object.list.map(i, object.text)",
        "object.list.map(i, string(i)).join(object.text)",
        "object.list.map(a, object.list.map(b, b))",
        "object.list.all(i, i in object.list && object.?list.hasValue())",
        "object.list.all(i, object.list == object.list)",
        "object.list.all(i, !object.text.contains('b'))",
        "object.list.distinct()",
        "sets.contains(object.list, object.list)",
        "object.text.indexOf(object.text.substring(250000) + 'b')",
    ] {
        assert_eq!(
            evaluate(source, &object),
            Err("it exceeded its time or memory budget".into()),
            "{source}"
        );
    }
}

#[test]
fn a_failure_never_quotes_the_object() {
    let object = json!({"secret": "hunter2", "map": {}});
    for source in [
        "int(object.secret)",
        "object.map[object.secret]",
        "object.secret + 1",
        "object.secret > 1",
        "duration(object.secret)",
    ] {
        let message = evaluate(source, &object).unwrap_err();
        assert!(!message.contains("hunter2"), "{source}: {message}");
    }
}
