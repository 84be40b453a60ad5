//! Lifts a quorum queue's delivery limit. Each lost connection counts as a redelivery of all that it had prefetched,
//! and RabbitMQ drops a message that passes the limit.

use std::{collections::HashMap, sync::Arc, time::Duration};

use reqwest::{Client, Method, RequestBuilder};
use secrecy::ExposeSecret;
use serde::Deserialize;
use serde_json::{Value, json};
use tokio::time::sleep;

use super::Broker;
use crate::monitor::{Component, Fault, Monitor, Reason};

/// What NServiceBus sets. No limit at all would let the queue's log grow without end.
const LIFTED: i64 = 100_000;
const DEFAULT_LIMIT: i64 = 20;
const RECHECK: Duration = Duration::from_secs(300);
/// The management API describes a new queue, and a new policy's effect, some seconds late.
const LOOKS: usize = 30;
/// Until then, a policy that the user has only just set may not show, and ours would displace it.
const LOOKS_BEFORE_SETTING: usize = 7;

#[derive(Clone)]
pub struct Guard {
    http: Client,
    broker: Broker,
    monitor: Arc<Monitor>,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default)]
struct Queue {
    r#type: String,
    arguments: HashMap<String, Value>,
    policy: Option<String>,
    effective_policy_definition: Value,
}

#[derive(Debug, PartialEq, Eq)]
enum Verdict {
    Safe,
    NotDescribedYet,
    SetPolicy,
    Unliftable(String),
}

fn judge(queue: &Queue, own_policy: &str, has_default_limit: bool) -> Verdict {
    let too_low = |limit: &i64| (0..LIFTED).contains(limit);
    if queue.r#type != "quorum" {
        return Verdict::Safe;
    }
    let by_argument = queue.arguments.get("x-delivery-limit").and_then(Value::as_i64);
    if let Some(limit) = by_argument.filter(too_low) {
        return Verdict::Unliftable(format!("it was declared with x-delivery-limit={limit}; declare it without"));
    }
    if queue.effective_policy_definition.is_null() {
        return Verdict::NotDescribedYet;
    }
    let by_policy = queue.effective_policy_definition["delivery-limit"].as_i64();
    let limit = by_policy.or(by_argument).unwrap_or(if has_default_limit { DEFAULT_LIMIT } else { LIFTED });
    match queue.policy.as_deref().filter(|policy| !policy.is_empty()) {
        Some(policy) if policy == own_policy && limit < 0 => Verdict::SetPolicy,
        _ if !too_low(&limit) => Verdict::Safe,
        // Only one policy applies to a queue, so ours would displace the user's.
        Some(policy) if policy != own_policy => Verdict::Unliftable(format!(
            "its limit is {limit} under policy {policy}; set delivery-limit to {LIFTED} there"
        )),
        _ => Verdict::SetPolicy,
    }
}

impl Guard {
    pub fn new(broker: &Broker, tls: rustls::ClientConfig, monitor: Arc<Monitor>) -> reqwest::Result<Self> {
        let http = Client::builder().tls_backend_preconfigured(tls).timeout(Duration::from_secs(10)).build()?;
        Ok(Self { http, broker: broker.clone(), monitor })
    }

    /// Keeps the limit lifted, or reported. Ingestion goes on either way.
    pub async fn watch(self, queue: String, has_default_limit: bool) {
        loop {
            match self.lift(&queue, has_default_limit).await {
                Ok(()) => self.monitor.clear(Component::DeliveryLimit),
                Err(cause) => {
                    let risk = "RabbitMQ may drop messages that are redelivered often, as the delivery limit of queue";
                    let fault =
                        Fault::new(Reason::NotLifted, format_args!("{risk} {queue} cannot be lifted: {cause:#}"));
                    self.monitor.report(Component::DeliveryLimit, &fault);
                }
            }
            sleep(RECHECK).await;
        }
    }

    async fn lift(&self, name: &str, has_default_limit: bool) -> anyhow::Result<()> {
        let policy = format!("nsb.{name}.delivery-limit");
        let mut policy_set = false;
        for look in 0..LOOKS {
            let queue = self.send(self.request(Method::GET, "queues", name)).await?.json().await?;
            match judge(&queue, &policy, has_default_limit) {
                Verdict::Safe => return Ok(()),
                Verdict::Unliftable(cause) => anyhow::bail!(cause),
                Verdict::SetPolicy if !policy_set && look >= LOOKS_BEFORE_SETTING => {
                    let pattern = format!("^{}$", escape_pattern(name));
                    let definition = json!({"delivery-limit": LIFTED});
                    let body = json!({"pattern": pattern, "apply-to": "quorum_queues", "priority": 0, "definition": definition});
                    self.send(self.request(Method::PUT, "policies", &policy).json(&body)).await?;
                    tracing::info!(queue = name, policy, "lifted the delivery limit");
                    policy_set = true;
                }
                Verdict::SetPolicy | Verdict::NotDescribedYet => {}
            }
            sleep(Duration::from_secs(1)).await;
        }
        anyhow::bail!("policy {policy} has no effect; look for an operator policy that caps delivery-limit")
    }

    fn request(&self, method: Method, kind: &str, name: &str) -> RequestBuilder {
        let Broker { management_url, management_login: login, virtual_host, .. } = &self.broker;
        let mut url = management_url.clone();
        if let Ok(mut path) = url.path_segments_mut() {
            path.pop_if_empty().extend(["api", kind, virtual_host, name]);
        }
        self.http.request(method, url).basic_auth(&login.user, Some(login.password.expose_secret()))
    }

    async fn send(&self, request: RequestBuilder) -> anyhow::Result<reqwest::Response> {
        let advice = "check the ManagementApi keys of ConnectionString, or lift the limit yourself and add \
                      ValidateDeliveryLimits=false";
        request
            .send()
            .await
            .and_then(reqwest::Response::error_for_status)
            .map_err(|error| anyhow::anyhow!("{error}; {advice}"))
    }
}

fn escape_pattern(name: &str) -> String {
    name.chars().flat_map(|c| r"\.+*?()|[]{}^$#".contains(c).then_some('\\').into_iter().chain([c])).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn verdict(policy: Option<&str>, definition: Value, arguments: Value) -> Verdict {
        let queue = json!({"type": "quorum", "policy": policy, "effective_policy_definition": definition, "arguments": arguments});
        judge(&serde_json::from_value(queue).unwrap(), "ours", true)
    }

    #[test]
    fn our_policy_is_set_only_where_it_displaces_none() {
        assert_eq!(verdict(None, json!({}), json!({})), Verdict::SetPolicy);
        assert_eq!(verdict(Some("ours"), json!({"delivery-limit": -1}), json!({})), Verdict::SetPolicy);
        assert_eq!(verdict(None, Value::Null, json!({})), Verdict::NotDescribedYet);
        assert!(matches!(verdict(Some("theirs"), json!({"max-length": 9}), json!({})), Verdict::Unliftable(_)));
    }

    #[test]
    fn a_high_limit_is_safe_unless_an_argument_undercuts_it() {
        let high = || json!({"delivery-limit": LIFTED});
        assert_eq!(verdict(Some("theirs"), high(), json!({})), Verdict::Safe);
        assert!(matches!(verdict(Some("ours"), high(), json!({"x-delivery-limit": 20})), Verdict::Unliftable(_)));
    }

    #[test]
    fn a_queue_name_stays_text_in_the_pattern() {
        assert_eq!(escape_pattern("audit.east+1"), r"audit\.east\+1");
    }
}
