//! Keeps a policy's ClusterRole for as long as the policy may have to write.
//!
//! `kubectl delete -f` removes both at once, and the drain needs the role. A Terminating role
//! still grants access, and that includes the right to take this finalizer off it.

use std::{collections::HashMap, time::Duration};

use k8s_openapi::api::rbac::v1::ClusterRole;
use kube::{ResourceExt, core::PartialObjectMeta};

use super::{Context, Policies, Scene, mirror::Mirror, retry::Retry};
use crate::{
    api::{
        Name,
        marks::{AGGREGATE, DRAIN, served_by, with_finalizer},
    },
    cluster::{Error, Precondition},
    index::Update,
};

type Role = PartialObjectMeta<ClusterRole>;

const LONGEST_RETRY: Duration = Duration::from_secs(30);

pub(super) enum Message {
    Watched(Box<Update<Role>>),
    Written(Name, Result<(), Error>),
}

pub(super) struct Roles {
    mirror: Mirror<Role>,
    writes: HashMap<Name, Retry>,
}

impl Roles {
    pub fn start(context: &Context) -> Self {
        context.mirror(Some(format!("{AGGREGATE}=true")), Message::Watched);
        Self { mirror: Mirror::default(), writes: HashMap::new() }
    }

    pub fn handle(&mut self, message: Message) {
        match message {
            Message::Watched(update) => self.mirror.apply(*update),
            Message::Written(name, outcome) => {
                if let Err(error) = outcome {
                    // Usual until the role has been aggregated.
                    tracing::debug!(role = %name, %error, "cannot write its finalizer");
                }
                // Also after a success, which leaves the watch time to show it.
                self.writes.entry(name).or_default().back_off(LONGEST_RETRY);
            }
        }
    }

    /// For when the operator's rights may have grown.
    pub fn retry_now(&mut self) {
        self.writes.values_mut().for_each(Retry::hurry);
    }

    pub fn tend(&mut self, scene: &Scene<'_>, policies: &Policies) {
        if !scene.authority.leads || !self.mirror.is_synced() || !policies.are_watched() {
            return;
        }
        let mut writes = HashMap::new();
        for (name, role) in &self.mirror.objects {
            let is_needed = served_by(role).any(|policy| policies.may_write(policy));
            let finalizers = with_finalizer(role.finalizers(), DRAIN, is_needed);
            if finalizers == role.finalizers() || is_needed && role.metadata.deletion_timestamp.is_some() {
                continue;
            }
            let mut retry = self.writes.remove(name).unwrap_or_default();
            if retry.begin(scene.now) {
                let (name, role) = (name.clone(), Precondition::of_object(role));
                scene.context.spawn(|context| async move {
                    Message::Written(name, context.cluster.set_finalizers(&role, finalizers).await)
                });
            }
            writes.insert(name.clone(), retry);
        }
        self.writes = writes;
    }
}
