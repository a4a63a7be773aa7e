//! Checks a policy against the cluster: its kinds, their schemas, and the caller's rights.

use futures::{StreamExt, TryStreamExt, stream};
use http::Method;
use itertools::Itertools;
use kube::ResourceExt;
use serde_json::{Value, json};

use super::{Call, Cluster, Error, call::ACCESS_REVIEWS};
use crate::{
    api::{Reason, ReferencePolicy, Resource},
    compile::{Compiled, Plan, Problem, compile},
};

const CONCURRENT_CALLS: usize = 8;

impl Cluster {
    /// Compiles a policy against this cluster, and checks that we may do all that it needs.
    pub async fn check(&self, policy: &ReferencePolicy) -> Result<Compiled, Error> {
        let catalog = self.catalog(policy.kinds().collect()).await?;
        let schemas = self.schemas(&catalog, std::slice::from_ref(policy)).await?;
        let (name, policy) = (policy.name_any(), policy.clone());
        let compiled = tokio::task::spawn_blocking(move || compile(&policy, &catalog, Some(&schemas))).await;
        let mut compiled = compiled.map_err(|_| Error::Undecodable)?;
        compiled.problems.extend(self.lacking_rights(&name, &compiled.plan).await?);
        Ok(compiled)
    }

    async fn lacking_rights(&self, name: &str, plan: &Plan) -> Result<Option<Problem>, Error> {
        let reviews = plan.access().into_iter().map(|right| self.review(right)).collect_vec();
        let answers: Vec<_> = stream::iter(reviews).buffered(CONCURRENT_CALLS).try_collect().await?;
        let denied = answers.into_iter().flatten().chunk_by(|(resource, _)| *resource);
        let needs = denied.into_iter().map(|(resource, rights)| {
            format!("`{}` on `{resource}`", rights.map(|(_, verb)| verb).join("`, `"))
        });
        let needs = needs.collect_vec().join("; ");
        let message = format!(
            "the operator needs {needs}; run `kubectl get refpol {name} -o yaml | refguard rbac -f - | kubectl apply -f -`"
        );
        Ok((!needs.is_empty()).then(|| Problem::new(Reason::Forbidden, "spec", message)))
    }

    /// Gives the right back if it is denied.
    async fn review(
        &self,
        right: (Resource, &'static str),
    ) -> Result<Option<(Resource, &'static str)>, Error> {
        let (resource, verb) = right;
        let attributes = json!({"group": resource.kind.group(), "resource": resource.plural, "verb": verb});
        let review = json!({"spec": {"resourceAttributes": attributes}});
        let answer: Value =
            self.call(Call::with_body(Method::POST, ACCESS_REVIEWS.to_owned(), &review)).await?;
        Ok((answer["status"]["allowed"] != true).then_some(right))
    }
}
