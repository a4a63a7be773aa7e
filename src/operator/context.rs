//! The ways out of the loop, and the way back in.

use std::sync::Arc;

use kube::core::ClusterResourceScope;
use serde::de::DeserializeOwned;
use tokio::{
    sync::{mpsc, oneshot},
    task::AbortHandle,
};

use super::{Message, Operator, events::Events, metrics::Metrics};
use crate::{
    api::Resource,
    cluster::{Cluster, Decode, Freshness, Whole},
    index::Update,
};

#[derive(Clone)]
pub(super) struct Context {
    pub cluster: Cluster,
    pub metrics: Arc<Metrics>,
    pub events: Events,
    pub outbox: mpsc::Sender<Message>,
}

impl Context {
    /// Runs `task` beside the loop, and hands the loop its outcome.
    pub fn spawn<F>(&self, task: impl FnOnce(Self) -> F)
    where
        F: Future<Output: Into<Message>> + Send + 'static,
    {
        let (outbox, task) = (self.outbox.clone(), task(self.clone()));
        tokio::spawn(async move {
            let message = task.await.into();
            outbox.send(message).await.ok()
        });
    }

    /// Follows whole objects of refguard's own. Nothing confirms what is done with them, so the list is current.
    pub fn mirror<T, M>(&self, label_selector: Option<String>, wrap: fn(Box<Update<T>>) -> M)
    where
        T: kube::Resource<DynamicType = (), Scope = ClusterResourceScope> + DeserializeOwned + Send + 'static,
        M: Into<Message> + 'static,
    {
        let decoder = Whole::new(Resource::of::<T>(), label_selector);
        self.follow(decoder, Freshness::Current, move |update| wrap(Box::new(update)).into());
    }

    pub fn follow<D: Decode>(
        &self,
        decoder: Arc<D>,
        freshness: Freshness,
        wrap: impl Fn(Update<D::Item>) -> Message + Send + 'static,
    ) -> AbortHandle {
        tokio::spawn(self.cluster.clone().follow(decoder, freshness, self.outbox.clone(), wrap))
            .abort_handle()
    }

    /// Has the loop answer a question, after all that is already waiting for it. `None` if it has stopped.
    pub async fn ask<T: Send + 'static>(
        &self,
        question: impl FnOnce(&Operator) -> T + Send + 'static,
    ) -> Option<T> {
        let (reply, answer) = oneshot::channel();
        let message = Message::Ask(Box::new(|operator| drop(reply.send(question(operator)))));
        self.outbox.send(message).await.ok()?;
        answer.await.ok()
    }
}
