//! Puts into words what the tree of referrers does not show: a verdict, a doubt, another's finalizer.

use itertools::Itertools;

use super::{advice::Goal, tree::Explainer};
use crate::{
    api::{Key, Mode, ReferencePolicy, Resource, marks},
    cli::output::printable,
    decide::{Doubt, Verdict, cycle, is_exempt},
    extract::Record,
    index::Holder,
};

impl Explainer<'_> {
    pub(super) fn notes(
        &mut self,
        key: &Key,
        record: &Record,
        verdict: &Verdict,
        holders: &[Holder<'_>],
        is_subject: bool,
    ) -> Vec<String> {
        let mut notes = Vec::new();
        // Of a live referrer, only its own referrers matter.
        if is_subject || record.is_terminating() {
            notes.extend(self.verdict_note(key, record, verdict, holders));
        }
        if is_subject || record.is_held() {
            notes.extend(self.policy_notes(key));
        }
        if let Some(deletion) = record.deletion {
            notes.extend((!deletion.past_grace).then(|| "It is in its grace period.".to_owned()));
            notes.extend(record.other_finalizers().map(|name| self.finalizer_note(key, name)));
        } else if is_subject && record.marks().deny {
            notes.push("A delete would be refused.".to_owned());
        }
        notes
    }

    fn verdict_note(
        &mut self,
        key: &Key,
        record: &Record,
        verdict: &Verdict,
        holders: &[Holder<'_>],
    ) -> Option<String> {
        let overdue = match verdict {
            Verdict::Held | Verdict::Release { .. }
                if let Some(members) = cycle(&self.view.index, key, record) =>
            {
                if self.path.iter().any(|above| members.contains_key(above)) {
                    return None;
                }
                "Only its own cycle holds it, so its finalizer should have gone"
            }
            Verdict::Held => return None,
            Verdict::Paused(doubt) => return Some(self.doubt_note(doubt)),
            Verdict::Settled => return self.settled_note(key, record, holders),
            Verdict::Leaked { policy, after, .. } => {
                return Some(format!(
                    "Nothing uses it, and policy {policy} deletes it after {after:?} of that."
                ));
            }
            Verdict::Protect(_) => "It lacks a finalizer that it should have",
            Verdict::Release { .. } if is_exempt(&self.view.index, key, record) => {
                "It is exempt, so its finalizer should have gone"
            }
            Verdict::Release { .. } if holders.is_empty() => {
                "Nothing uses it, so its finalizer should have gone"
            }
            Verdict::Release { .. } => "It has a finalizer that no policy wants",
        };
        self.find_operator();
        Some(format!("{overdue}. Is the operator running?"))
    }

    fn settled_note(&self, key: &Key, record: &Record, holders: &[Holder<'_>]) -> Option<String> {
        let index = &self.view.index;
        let note = if record.marks().any() && !index.is_guarded(key.kind) {
            "No policy guards this kind any more, so nothing will remove refguard's finalizer."
        } else if record.is_terminating() {
            return None;
        } else if record.skip {
            "It has opted out, with the annotation refguard.io/skip."
        } else if is_exempt(index, key, record) {
            "Nothing in the operator's own namespace is protected."
        } else if index.target_feed(key.kind).is_none() {
            "No working policy has this kind as a target."
        } else if !self.view.unread().is_empty() {
            "What uses it is not fully known, because some kinds could not be listed."
        } else if holders.is_empty() && !key.namespace.is_empty() && self.view.ignores_references_to(key.kind)
        {
            "Nothing that counts uses it. Its policy has ignored references from one namespace into another, \
             which count only under `crossNamespace: Allow`."
        } else if holders.is_empty() {
            "Nothing uses it."
        } else if record.marks().any() {
            return None;
        } else if holders.iter().any(|it| it.policy.enforced_on(key.kind).is_some() && !it.policy.draining) {
            "It is in use, but the policy's selectors leave it out."
        } else if holders
            .iter()
            .any(|it| it.policy.plan.as_ref().is_some_and(|plan| plan.mode == Mode::Audit))
        {
            "It is in use, but the policy only audits."
        } else {
            "It is in use, but the policy adds no finalizers."
        };
        Some(note.to_owned())
    }

    fn doubt_note(&mut self, doubt: &Doubt) -> String {
        match doubt {
            Doubt::Policy(name) => format!("Releases of this kind are paused until policy {name} is Ready."),
            Doubt::Feed(resource) => {
                format!("What uses it is not known, because `{resource}` could not be listed.")
            }
            Doubt::Object(key) => {
                self.advice.add(Goal::Look, self.session.kubectl_on("describe", key));
                let cause =
                    self.view.records(key).flat_map(|it| &it.troubles).map(|it| &it.message).join("; ");
                format!("It is kept because {} might use it: {}.", key, printable(cause))
            }
        }
    }

    fn policy_notes(&mut self, key: &Key) -> Vec<String> {
        let broken = self.view.index.policies_for(key.kind).filter_map(|policy| {
            let problem = self.view.problem_of(&policy.name)?;
            let object = Key::new(Resource::of::<ReferencePolicy>().kind, "", &policy.name);
            self.advice.add(Goal::Look, self.session.kubectl_on("describe", &object));
            Some(format!("Policy {} is not Ready: {problem}", policy.name))
        });
        broken.collect()
    }

    fn finalizer_note(&mut self, key: &Key, finalizer: &str) -> String {
        self.advice.add(Goal::Look, self.session.kubectl_on("describe", key));
        match finalizer {
            marks::FOREGROUND => "It waits for the garbage collector to delete what it owns.".to_owned(),
            marks::DRAIN if key.kind == Resource::of::<ReferencePolicy>().kind => {
                self.find_operator();
                "It stays until the operator has released what it protects. `list --held -A` shows what waits.".to_owned()
            }
            marks::DRAIN => "It stays until the policies that it serves are gone.".to_owned(),
            _ => format!(
                "It waits for the finalizer `{}`, which is another controller's.",
                printable(finalizer)
            ),
        }
    }

    fn find_operator(&mut self) {
        self.advice
            .add(Goal::FindOperator, self.session.kubectl("get pods -A -l app.kubernetes.io/name=refguard"));
    }
}
