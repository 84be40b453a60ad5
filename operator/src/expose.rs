//! Keeps an instance's Ingress and HTTPRoute in step with it.
//!
//! Neither kind is watched, as a cluster may lack the Gateway API, and an operator's role may lack both. For the same
//! reason a failure is only a trouble: the instance works without them.

use k8s_openapi::api::networking::v1::Ingress;
use kube::{Client, runtime::reflector};

use crate::{
    apply::{Child, ChildClient},
    children::{self, HttpRoute},
    health::Health,
    instance::{Instance, PerInstance},
    plan::Exposure,
    trouble::Trouble,
};

pub struct Exposer {
    ingresses: ChildClient<Ingress>,
    routes: ChildClient<HttpRoute>,
    /// The generation at which each instance was last seen to have nothing that it does not want.
    pub tidied: PerInstance<(String, i64)>,
}

impl Exposer {
    pub fn new(client: &Client) -> Self {
        Self {
            ingresses: ChildClient::new(client.clone(), reflector::store().0),
            routes: ChildClient::new(client.clone(), reflector::store().0),
            tidied: PerInstance::default(),
        }
    }

    pub async fn apply(&self, instance: &Instance, exposure: &Exposure) -> Vec<Trouble> {
        let version = (instance.uid().to_owned(), instance.generation());
        let is_tidy = self.tidied.lock().get(&instance.key()) == Some(&version);
        let outcomes = [
            ("ingress", keep(&self.ingresses, instance, children::ingress(instance, exposure), is_tidy).await),
            ("httpRoute", keep(&self.routes, instance, children::http_route(instance, exposure), is_tidy).await),
        ];
        let trouble = |(field, outcome): (&str, Result<(), Health>)| {
            let advice = if field == "httpRoute" { ". It needs the CRDs of the Gateway API" } else { "" };
            Some(Trouble::new(
                "Exposure",
                "Failed",
                &format!("spec.api.{field} is not in effect. {}{advice}", outcome.err()?.message),
            ))
        };
        let troubles: Vec<_> = outcomes.into_iter().filter_map(trouble).collect();
        if troubles.is_empty() {
            self.tidied.lock().insert(instance.key(), version);
        }
        troubles
    }

    /// What is remembered of them only saves a request.
    pub fn forget_all(&self) {
        self.ingresses.forget_deleted();
        self.routes.forget_deleted();
    }
}

async fn keep<K: Child>(
    client: &ChildClient<K>,
    instance: &Instance,
    desired: Option<K>,
    is_tidy: bool,
) -> Result<(), Health> {
    match desired {
        Some(desired) => client.apply(instance, client.find(instance, instance.name()).await?, desired).await.map(drop),
        None if is_tidy => Ok(()),
        None => client.remove_unwatched(instance, instance.name()).await,
    }
}
