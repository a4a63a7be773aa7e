//! Resolves the kinds that a policy names, and refuses those that cannot be guarded.

use super::{Compiler, MARKING_VERBS, Presence, Problem, Served};
use crate::api::{Kind, KindSpec, OnDelete, Protect, Reason, Resource};

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Resolved {
    Found(Resource),
    /// Not installed, and that is no mistake.
    Absent,
    Refused,
}

impl Resolved {
    pub fn resource(self) -> Option<Resource> {
        if let Self::Found(resource) = self { Some(resource) } else { None }
    }
}

impl<'a> Compiler<'a> {
    pub(super) fn referrer_kind(&mut self, field: &str, spec: &KindSpec) -> Resolved {
        match self.find(field, spec) {
            // Paths are written for one version, so no other will do.
            Ok(served) if served.resource.version != spec.resolve().1 => {
                self.refuse(Reason::Unavailable, field, other_version(spec, served));
                Resolved::Refused
            }
            Ok(served) => self.accept(field, served, lacking_verb(served, &["list", "watch"])),
            Err(resolved) => resolved,
        }
    }

    pub(super) fn target_kind(&mut self, field: &str, spec: &KindSpec) -> Resolved {
        match self.find(field, spec) {
            Ok(served) => {
                let objection = self.unguardable(served.resource.kind);
                self.accept(field, served, objection.or_else(|| lacking_verb(served, &MARKING_VERBS)))
            }
            Err(resolved) => resolved,
        }
    }

    /// Offers another version only to a spec that was right before: in a new one it is a typo.
    fn find(&mut self, field: &str, spec: &KindSpec) -> Result<&'a Served, Resolved> {
        let (kind, version) = spec.resolve();
        let (reason, message) = match self.catalog.find(kind, Some(version)) {
            Presence::Served(served) if served.resource.version == version || self.history.is_some() => {
                return Ok(served);
            }
            Presence::Served(_) if self.catalog.failing_groups.contains(kind.group()) => unreadable(kind),
            Presence::Served(served) => (Reason::KindNotFound, other_version(spec, served)),
            Presence::Unreadable => unreadable(kind),
            Presence::Absent if spec.if_installed => return Err(Resolved::Absent),
            Presence::Absent if self.history.is_some() => {
                let message = format!(
                    "{kind} is no longer installed and counts as empty; set `ifInstalled: true` or remove it"
                );
                self.warnings.push(Problem::new(Reason::KindNotFound, field, message));
                return Err(Resolved::Absent);
            }
            Presence::Absent => {
                let advice = match self.catalog.suggest(kind) {
                    Some(meant) if meant.kind.name() == kind.name() => is_in(meant),
                    Some(meant) if meant.api_version() == spec.api_version => {
                        format!("did you mean `{}`?", meant.kind.name())
                    }
                    Some(meant) => format!("did you mean `{}`? {}", meant.kind.name(), is_in(meant)),
                    None => "install its CRD, or set `ifInstalled: true`".to_owned(),
                };
                (Reason::KindNotFound, format!("no kind `{}` in `{}`; {advice}", spec.kind, spec.api_version))
            }
        };
        self.refuse(reason, field, message);
        Err(Resolved::Refused)
    }

    fn accept(&mut self, field: &str, served: &Served, objection: Option<String>) -> Resolved {
        let Some(objection) = objection else { return Resolved::Found(served.resource) };
        self.refuse(Reason::UnsupportedTarget, field, objection);
        Resolved::Refused
    }

    /// A finalizer on these kinds would be false comfort.
    fn unguardable(&self, kind: Kind) -> Option<String> {
        let holds = self.spec.on_delete == OnDelete::Hold && self.spec.protect != Protect::Never;
        let why = match (kind.group(), kind.name()) {
            ("", "Pod") => "a finalizer does not keep a Pod running; guard its controller instead",
            ("" | "events.k8s.io", "Event") => {
                "an Event expires whatever its finalizers; remove it from `targets`"
            }
            ("", "Namespace" | "ServiceAccount") | ("apiextensions.k8s.io", "CustomResourceDefinition")
                if holds =>
            {
                "it stops working once Terminating, so Hold cannot keep it; set `onDelete: Deny`"
            }
            ("admissionregistration.k8s.io", name)
                if name.contains("AdmissionPolicy") && self.spec.on_delete == OnDelete::Deny =>
            {
                "admission policies never see this kind, so Deny cannot refuse its delete; set `onDelete: Hold`"
            }
            _ => return None,
        };
        Some(format!("{} cannot be a target: {why}", kind.name()))
    }
}

fn lacking_verb(served: &Served, verbs: &[&str]) -> Option<String> {
    let verb = verbs.iter().find(|verb| !served.allows(verb))?;
    Some(format!(
        "the API server has no `{verb}` for {}; remove the kind from the policy",
        served.resource.kind
    ))
}

fn unreadable(kind: Kind) -> (Reason, String) {
    let advice = "check that its CRD has a served version, and that its APIService is Available";
    (Reason::Unavailable, format!("{kind} may have objects but is not served; {advice}"))
}

fn other_version(spec: &KindSpec, served: &Served) -> String {
    format!("`{}` does not serve {}; {}", spec.api_version, spec.kind, is_in(served.resource))
}

fn is_in(resource: Resource) -> String {
    format!("{} is in `{}`", resource.kind.name(), resource.api_version())
}
