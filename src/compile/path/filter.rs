//! What is inside a path's filters.

use jsonpath_rust::parser::model::{
    Comparable, Filter, FilterAtom, FnArg, Segment, Selector, SingularQuery, SingularQuerySegment, Test,
    TestFunction,
};

use super::selectors;

/// The filters of these segments, but not those within them.
pub(super) fn filters(segments: &[Segment]) -> Vec<&Filter> {
    let all = segments.iter().flat_map(selectors);
    all.filter_map(|selector| if let Selector::Filter(filter) = selector { Some(filter) } else { None })
        .collect()
}

/// A path inside a filter.
pub struct Query {
    /// It, or a filter within it, starts at `$` rather than `@`.
    pub absolute: bool,
    pub segments: Vec<Segment>,
}

pub fn queries(filter: &Filter) -> Vec<Query> {
    Parts::of(filter).queries
}

#[derive(Default)]
pub(super) struct Parts {
    pub queries: Vec<Query>,
    pub unknown_function: Option<String>,
    pub filters_current: bool,
}

impl Parts {
    pub fn of(filter: &Filter) -> Self {
        let mut parts = Self::default();
        parts.filter(filter);
        parts
    }

    fn filter(&mut self, filter: &Filter) {
        match filter {
            Filter::Or(all) | Filter::And(all) => all.iter().for_each(|filter| self.filter(filter)),
            Filter::Atom(FilterAtom::Filter { expr, .. }) => self.filter(expr),
            Filter::Atom(FilterAtom::Test { expr, .. }) => self.test(expr),
            Filter::Atom(FilterAtom::Comparison(comparison)) => {
                let (left, right) = comparison.vals();
                self.comparable(left);
                self.comparable(right);
            }
        }
    }

    fn comparable(&mut self, comparable: &Comparable) {
        let (absolute, steps) = match comparable {
            Comparable::Literal(_) => return,
            Comparable::Function(function) => return self.function(function),
            Comparable::SingularQuery(SingularQuery::Current(steps)) => (false, steps),
            Comparable::SingularQuery(SingularQuery::Root(steps)) => (true, steps),
        };
        let segments = steps.iter().map(|step| match step {
            SingularQuerySegment::Index(index) => Segment::Selector(Selector::Index(*index)),
            SingularQuerySegment::Name(name) => Segment::Selector(Selector::Name(name.clone())),
        });
        self.queries.push(Query { absolute, segments: segments.collect() });
    }

    fn test(&mut self, test: &Test) {
        let (absolute, segments) = match test {
            Test::Function(function) => return self.function(function),
            Test::AbsQuery(query) => (true, &query.segments),
            Test::RelQuery(segments) => {
                self.filters_current |= !filters(segments.get(..1).unwrap_or_default()).is_empty();
                (filters(segments).into_iter().flat_map(queries).any(|query| query.absolute), segments)
            }
        };
        self.queries.push(Query { absolute, segments: segments.clone() });
    }

    fn function(&mut self, function: &TestFunction) {
        let arguments = match function {
            TestFunction::Custom(name, _) => {
                self.unknown_function = Some(name.clone());
                return;
            }
            TestFunction::Length(one) => vec![one.as_ref()],
            TestFunction::Value(one) | TestFunction::Count(one) => vec![one],
            TestFunction::Search(one, other) | TestFunction::Match(one, other) => vec![one, other],
        };
        for argument in arguments {
            match argument {
                FnArg::Literal(_) => {}
                FnArg::Test(test) => self.test(test),
                FnArg::Filter(filter) => self.filter(filter),
            }
        }
    }
}
