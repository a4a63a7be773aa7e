//! Walks from an object up through its referrers.

use std::collections::{HashMap, HashSet};

use k8s_openapi::apimachinery::pkg::apis::meta::v1::OwnerReference;

use super::{
    advice::{Advice, Goal},
    report::{Branch, Node},
};
use crate::{
    api::Key,
    cli::{
        commands::undelete::plain_harms,
        output::{State, printable},
        read::{View, field},
        session::Session,
    },
    decide::{Verdict, decide},
    extract::Record,
    index::Holder,
};

/// Tenants choose how long a chain is, and it must not choose the depth of the stack.
const MAX_DEPTH: usize = 16;

pub struct Explainer<'a> {
    pub(super) session: &'a Session,
    pub(super) view: &'a View,
    pub advice: Advice,
    is_teardown: bool,
    owners: HashMap<&'a Key, &'a [OwnerReference]>,
    /// The objects between the subject and the node at hand.
    pub(super) path: Vec<&'a Key>,
    /// Each object's referrers are shown once.
    expanded: HashSet<&'a Key>,
}

impl<'a> Explainer<'a> {
    pub fn new(
        session: &'a Session,
        view: &'a View,
        owners: HashMap<&'a Key, &'a [OwnerReference]>,
        is_teardown: bool,
    ) -> Self {
        Self {
            session,
            view,
            advice: Advice::default(),
            is_teardown,
            owners,
            path: Vec::new(),
            expanded: HashSet::new(),
        }
    }

    /// Returns whether the object is new to the explanation, too.
    pub fn explain(&mut self, key: &'a Key, record: &'a Record) -> (Node, bool) {
        let is_new = !self.expanded.contains(key);
        let node = self.node(key, record, record.is_held());
        if node.state == State::Held {
            // Nothing can be created in a namespace that is being deleted.
            if !self.is_teardown && plain_harms(key, record).is_empty() {
                self.advice.add(Goal::Keep, self.session.refguard_on("undelete", key));
            }
            self.advice.add(Goal::Force, self.session.refguard_on("release", key));
        }
        (node, is_new)
    }

    /// `awaited` is set if a deletion waits for this object to go.
    fn node(&mut self, key: &'a Key, record: &'a Record, awaited: bool) -> Node {
        let record = self.view.index.target(key).unwrap_or(record);
        let mut node = Node::of(key, record);
        let is_subject = self.path.is_empty();
        if !is_subject && node.state == State::Unprotected {
            return node;
        }
        if self.path.contains(&key) {
            let text = "This closes a cycle. refguard releases it once all of it is Terminating, has no other \
                        finalizer, and is held by nothing else.";
            node.notes.push(text.to_owned());
        } else if self.path.len() >= MAX_DEPTH {
            node.notes.push(format!("The chain goes on: {}", self.session.refguard_on("why", key)));
        } else if !self.expanded.insert(key) {
            node.notes.push("See above.".to_owned());
        } else {
            let verdict = decide(&self.view.index, key);
            let holders =
                if node.state == State::Terminating { Vec::new() } else { self.view.referrers(key) };
            node.notes = self.notes(key, record, &verdict, &holders, is_subject);
            let awaited = awaited && !matches!(verdict, Verdict::Release { .. });
            let peers = holders.iter().map(|holder| &*holder.record.uid).collect();
            self.path.push(key);
            node.referrers =
                holders.iter().map(|it| self.branch(it, (key, record), &peers, awaited)).collect();
            self.path.pop();
        }
        node
    }

    fn branch(
        &mut self,
        holder: &Holder<'a>,
        target: (&Key, &Record),
        peers: &HashSet<&str>,
        awaited: bool,
    ) -> Branch {
        let holds = holder.policy.enforced_on(target.0.kind).is_some();
        let owners = self.owners.get(holder.key).copied().unwrap_or_default();
        let mut notes = Vec::new();
        if awaited && holds && !holder.record.is_terminating() {
            if owners.iter().any(|owner| *owner.uid == *target.1.uid) {
                notes.push(format!("{} owns it, so each waits for the other to go first.", target.0));
                self.advice
                    .add(Goal::Cascade, self.session.kubectl_on("delete --cascade=foreground", target.0));
            // What another referrer owns goes when that does.
            } else if !owners.iter().any(|owner| peers.contains(owner.uid.as_str())) {
                let controller = owners.iter().find(|owner| owner.controller == Some(true));
                notes.extend(
                    controller.map(|it| printable(format!("{} {} may create it again.", it.kind, it.name))),
                );
                self.advice.add(Goal::RemoveReferrers, self.session.kubectl_on("delete", holder.key));
            }
        }
        let mut node = self.node(holder.key, holder.record, awaited && holds);
        node.notes.extend(notes);
        Branch { field: field(holder.policy, holder.edge), policy: holder.policy.name.clone(), holds, node }
    }
}
