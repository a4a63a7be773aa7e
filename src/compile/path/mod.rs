//! JSONPath, in the spellings that Kubernetes users know.

mod filter;

use jsonpath_rust::{
    parser::{
        model::{JpQuery, Segment, Selector},
        parse_json_path,
    },
    query::{QueryRef, js_path_process},
};
use serde_json::Value;

pub(super) use self::filter::queries;
use self::filter::{Parts, filters};
use super::fields::{Step, Trail};

const MAX_SEGMENTS: usize = 32;
/// Unions multiply: each one can select a node again for every node selected so far.
const MAX_BRANCHES: usize = 64;
/// The parser backtracks, so its time is exponential in the depth of brackets.
const MAX_NESTING: usize = 6;

#[derive(Debug, thiserror::Error, PartialEq)]
pub enum Error {
    #[error(
        "not a JSONPath; write it like `spec.volumes[*].name`, and quote a key that has `-`, `.` or `/` in it: `metadata.labels['app.kubernetes.io/name']`"
    )]
    Syntax,
    #[error("has more than {MAX_SEGMENTS} segments; shorten it with `root` or `..`")]
    TooLong,
    #[error("nests brackets more than {MAX_NESTING} deep; use an expression")]
    TooNested,
    #[error("has more than one `..`, or more than {MAX_BRANCHES} branches; split it into several paths")]
    TooWide,
    #[error("JSONPath has no function `{0}`; use an expression")]
    UnknownFunction(String),
    #[error("has a filter right after `@`, which is not supported; use an expression")]
    FilterOnCurrent,
}

#[derive(Clone, Debug)]
pub struct Path {
    /// The path with no `$.` or braces, for messages.
    pub text: String,
    query: JpQuery,
    /// The same query, if it has only names and wildcards. The library spells out the location of
    /// each node that it passes, which costs more than all else in reading an object.
    plain: Option<Trail>,
}

impl Path {
    pub fn parse(source: &str) -> Result<Self, Error> {
        let source = source.trim();
        let bare = source.strip_prefix('{').and_then(|rest| rest.strip_suffix('}')).unwrap_or(source).trim();
        let bare = bare.strip_prefix('$').unwrap_or(bare);
        let text = if bare.starts_with("..") { bare } else { bare.strip_prefix('.').unwrap_or(bare) };
        if nesting(text) > MAX_NESTING {
            return Err(Error::TooNested);
        }
        let query = parse_json_path(&join("$", text)).map_err(|_| Error::Syntax)?;
        check_size(&query.segments)?;
        let plain = query.segments.iter().map(|segment| match segment {
            Segment::Selector(Selector::Name(key)) => Some(Step::Key(key.clone())),
            Segment::Selector(Selector::Wildcard) => Some(Step::Each),
            _ => None,
        });
        Ok(Self { text: text.to_owned(), plain: plain.collect(), query })
    }

    pub fn segments(&self) -> &[Segment] {
        &self.query.segments
    }

    pub fn select<'a>(&self, value: &'a Value) -> impl Iterator<Item = &'a Value> + use<'a> {
        let mut found = Vec::new();
        if let Some(steps) = &self.plain {
            follow(steps, value, &mut found);
        } else {
            // Only a bare function call can fail, and the grammar has none outside a filter.
            found.extend(js_path_process(&self.query, value).into_iter().flatten().map(QueryRef::val));
        }
        found.into_iter()
    }

    /// The subtree that this path reads, and whether it selects that subtree's own root.
    pub fn trail(&self) -> (Trail, bool) {
        if filters(self.segments()).into_iter().flat_map(queries).any(|query| query.absolute) {
            return (Trail::new(), false);
        }
        let mut trail = Trail::new();
        for segment in self.segments() {
            match selectors(segment) {
                _ if matches!(segment, Segment::Descendant(_)) => return (trail, false),
                [Selector::Name(key)] => trail.push(Step::Key(key.clone())),
                any if any.iter().any(|selector| matches!(selector, Selector::Filter(_))) => {
                    return (trail, false);
                }
                _ => trail.push(Step::Each),
            }
        }
        (trail, true)
    }
}

fn follow<'a>(steps: &[Step], value: &'a Value, found: &mut Vec<&'a Value>) {
    let Some((step, rest)) = steps.split_first() else { return found.push(value) };
    let below = |child| follow(rest, child, found);
    match (step, value) {
        (Step::Key(key), _) => value.get(key).into_iter().for_each(below),
        (Step::Each, Value::Array(items)) => items.iter().for_each(below),
        (Step::Each, Value::Object(members)) => members.values().for_each(below),
        (Step::Each, _) => {}
    }
}

/// `path` continued from `root`.
pub fn join(root: &str, path: &str) -> String {
    let dot = if root.is_empty() || path.is_empty() || path.starts_with(['.', '[']) { "" } else { "." };
    format!("{root}{dot}{path}")
}

/// `path` continued to one key, in a spelling that parses.
pub fn member(path: &str, key: &str) -> String {
    let is_plain = !key.starts_with(|c: char| c.is_ascii_digit())
        && key.chars().all(|c| c.is_alphanumeric() || c == '_');
    if is_plain { join(path, key) } else { format!("{path}['{key}']") }
}

/// How deep the brackets outside quotes go.
fn nesting(text: &str) -> usize {
    let (mut depth, mut deepest, mut quote) = (0_usize, 0, None);
    let mut chars = text.chars();
    while let Some(c) = chars.next() {
        match (quote, c) {
            (Some(_), '\\') => drop(chars.next()),
            (Some(open), _) if c == open => quote = None,
            (None, '\'' | '"') => quote = Some(c),
            (None, '[' | '(') => depth += 1,
            (None, ']' | ')') => depth = depth.saturating_sub(1),
            _ => {}
        }
        deepest = deepest.max(depth);
    }
    deepest
}

fn check_size(segments: &[Segment]) -> Result<(), Error> {
    if segments.len() > MAX_SEGMENTS {
        return Err(Error::TooLong);
    }
    let branches =
        segments.iter().fold(1_usize, |total, segment| total.saturating_mul(selectors(segment).len()));
    let descents = segments.iter().filter(|segment| matches!(segment, Segment::Descendant(_))).count();
    if branches > MAX_BRANCHES || descents > 1 {
        return Err(Error::TooWide);
    }
    for filter in filters(segments) {
        let parts = Parts::of(filter);
        if let Some(name) = parts.unknown_function {
            return Err(Error::UnknownFunction(name));
        }
        // The library finds nothing for these, and so the path would silently protect nothing.
        if parts.filters_current {
            return Err(Error::FilterOnCurrent);
        }
        parts.queries.iter().try_for_each(|query| check_size(&query.segments))?;
    }
    Ok(())
}

pub(super) fn selectors(segment: &Segment) -> &[Selector] {
    match segment {
        Segment::Descendant(inner) => selectors(inner),
        Segment::Selector(selector) => std::slice::from_ref(selector),
        Segment::Selectors(selectors) => selectors,
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn all_four_spellings_are_one_path() {
        let object = json!({"spec": {"x": "found"}});
        for spelling in ["spec.x", ".spec.x", "$.spec.x", "{.spec.x}", "$['spec'].x", "['spec']['x']", "..x"]
        {
            let found: Vec<_> = Path::parse(spelling).unwrap().select(&object).collect();
            assert_eq!(found, [&json!("found")], "{spelling}");
        }
    }

    #[test]
    fn a_path_past_a_limit_is_refused() {
        let refused = |text: &str| Path::parse(text).unwrap_err();
        assert_eq!(refused(&["a"; 33].join(".")), Error::TooLong);
        assert_eq!(refused("..a..b"), Error::TooWide);
        assert_eq!(refused(&"[*,*,*]".repeat(4)), Error::TooWide);
        assert_eq!(refused(&format!("a{}{}", "[?@.b".repeat(100), "]".repeat(100))), Error::TooNested);
        assert_eq!(refused("a[?in(@.b, @.c)]"), Error::UnknownFunction("in".into()));
        assert_eq!(refused("a[?@[?@ == 'x']]"), Error::FilterOnCurrent);
        assert_eq!(refused("metadata.labels.a-b"), Error::Syntax);
    }
}
