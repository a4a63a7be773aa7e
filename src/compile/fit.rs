//! Whether a policy's paths and its referrer kinds fit each other: each path some kind, and
//! each kind some path or expression. A path that fits nothing would silently protect nothing.

use super::{
    Compiler, Path, Problem, Reference, Referrer, Schemas, Source,
    schema::{Cursor, Misfit},
};
use crate::api::{Kind, Reason};

/// A referrer kind whose schema is known.
struct Candidate<'a> {
    field: &'a str,
    kind: Kind,
    /// Where its paths start.
    start: Cursor<'a>,
    /// This same spec has fitted this kind before, so a misfit now is the CRD's doing.
    fitted_before: bool,
}

impl Compiler<'_> {
    /// Each referrer comes with its field in the spec.
    pub(super) fn check_fit(
        &mut self,
        schemas: &Schemas,
        referrers: &[(String, Referrer)],
        references: &[Reference],
    ) {
        // With a path or expression missing, positions are off and "no path fits" would mislead.
        if self.problems.iter().any(|it| matches!(it.reason, Reason::InvalidPath | Reason::InvalidExpression))
        {
            return;
        }
        let kinds: Vec<_> =
            referrers.iter().filter_map(|(field, it)| self.candidate(schemas, field, it)).collect();
        let paths = paths(references);
        // Any path might fit a kind that has no schema to ask.
        if kinds.len() == self.spec.referrers.len() {
            self.each_path_fits_a_kind(&kinds, &paths);
        }
        if self.spec.references.iter().all(|reference| reference.expression.is_none()) {
            self.each_kind_fits_a_path(&kinds, &paths);
        }
        for (field, path, _) in paths.iter().filter(|(.., reference)| reference.namespace.is_none()) {
            if kinds.iter().any(|kind| kind.start.drops_a_namespace(path)) {
                let message = "the `namespace` beside this `name` is not read; end the path at the object that has both";
                self.hints.push(Problem::new(Reason::InvalidPath, field, message));
            }
        }
    }

    fn candidate<'a>(
        &mut self,
        schemas: &'a Schemas,
        field: &'a str,
        referrer: &Referrer,
    ) -> Option<Candidate<'a>> {
        let (resource, kind) = (referrer.resource, referrer.resource.kind);
        let fitted_before = self.history.is_some_and(|it| it.referrer_kinds.contains(&kind.to_string()));
        let Some(top) = schemas.get(&resource.api_path()).and_then(|document| document.cursor(resource))
        else {
            if !fitted_before {
                let message = format!("waiting for the API server to publish the schema of {kind}");
                self.refuse(Reason::Reconciling, field, message);
            }
            return None;
        };
        match referrer.root.as_ref().map_or_else(|| Ok(top.clone()), |root| top.follow(root)) {
            Ok(start) => Some(Candidate { field, kind, start, fitted_before }),
            Err(Misfit { message, .. }) => {
                self.misfit(
                    &format!("{field}.root"),
                    &format!("{message} in {}", kind.name()),
                    fitted_before,
                );
                None
            }
        }
    }

    fn each_path_fits_a_kind(&mut self, kinds: &[Candidate<'_>], paths: &[Placed<'_>]) {
        for (field, path, _) in paths {
            if let Some(cause) = best_explanation(kinds.iter().map(|kind| kind.start.check_reference(path))) {
                self.misfit(field, &cause, kinds.iter().all(|kind| kind.fitted_before));
            }
        }
    }

    fn each_kind_fits_a_path(&mut self, kinds: &[Candidate<'_>], paths: &[Placed<'_>]) {
        for Candidate { field, kind, start, fitted_before } in kinds {
            let cause = best_explanation(paths.iter().map(|(_, path, _)| start.check_reference(path)));
            let is_news =
                |cause: &String| self.problems.iter().chain(&self.warnings).all(|it| it.message != *cause);
            if let Some(cause) = cause.filter(is_news) {
                let message =
                    format!("no path fits {}, so set its `root` or remove it ({cause})", kind.name());
                self.misfit(field, &message, *fitted_before);
            }
        }
    }

    fn misfit(&mut self, field: &str, message: &str, fitted_before: bool) {
        let found = if fitted_before { &mut self.warnings } else { &mut self.problems };
        found.push(Problem::new(Reason::InvalidPath, field, message));
    }
}

/// A path, with its field in the spec and the reference that it belongs to.
type Placed<'a> = (String, &'a Path, &'a Reference);

fn paths(references: &[Reference]) -> Vec<Placed<'_>> {
    let mut paths = Vec::new();
    for (number, reference) in references.iter().enumerate() {
        for (position, source) in reference.sources.iter().enumerate() {
            if let Source::Path(path) = source {
                paths.push((format!("spec.references[{number}].paths[{position}]"), path, reference));
            }
        }
    }
    paths
}

/// If nothing fits, the misfit that got furthest.
fn best_explanation(attempts: impl Iterator<Item = Result<(), Misfit>>) -> Option<String> {
    let misfits: Vec<_> = attempts.map(Result::err).collect::<Option<_>>()?;
    misfits.into_iter().rev().max_by_key(|misfit| misfit.depth).map(|misfit| misfit.message)
}
