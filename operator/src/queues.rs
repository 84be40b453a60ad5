//! Notices instances that drain one queue, and so each get only a part of its messages.
//!
//! Only addresses are compared, so one broker under two names goes unnoticed.

use std::{collections::BTreeMap, net::Ipv6Addr};

use auditorium_contract::{transport::TransportType, value::clean};
use auditorium_crds::SecretKeyRef;
use reqwest::Url;
use sha2::{Digest, Sha256};

use crate::{
    instance::{Instance, PerInstance},
    trouble::Trouble,
};

/// The queue that an instance drains, as its spec names it.
#[derive(Debug, Clone)]
pub struct Queue {
    pub transport: TransportType,
    pub connection_string: SecretKeyRef,
    /// If the spec has the string itself.
    pub plain_connection_string: Option<String>,
    pub name: String,
    /// The pods' service account, which on SQS may decide whose queue it is.
    pub service_account: Option<String>,
}

/// Equal for instances that drain one queue. It is a digest, as it is made from a Secret.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct QueueId([u8; 32]);

impl Queue {
    /// `None` if no other instance can be known to reach it. User names and passwords play no part.
    pub fn id(&self, namespace: &str, connection_string: &str) -> Option<QueueId> {
        let parts = parts(clean(connection_string));
        let part = |keys: &[&str], default: &str| {
            keys.iter().find_map(|key| parts.get(*key)).map_or(default, String::as_str).to_owned()
        };
        let server = |default_port: &str| {
            let address = part(&["host", "server"], "").to_lowercase();
            let (host, port) = host_and_port(&address);
            let port = port.map_or_else(|| part(&["port"], default_port), str::to_owned);
            Some(format!("{}:{port}", qualified(host, namespace)?))
        };
        let place = match self.transport {
            TransportType::RabbitMq(..) => {
                let has_tls = part(&["scheme"], "") == "amqps" || part(&["usetls"], "").eq_ignore_ascii_case("true");
                [server(if has_tls { "5671" } else { "5672" })?, part(&["virtualhost", "path"], "/"), String::new()]
            }
            TransportType::PostgreSql => {
                // Without a database, the user's name stands for it.
                let database = part(&["database", "db", "path", "username", "userid"], "");
                [server("5432")?, database, part(&["queueschema"], "public")]
            }
            TransportType::AzureServiceBus => {
                let endpoint = part(&["endpoint", "host"], clean(connection_string)).to_lowercase();
                let host = endpoint.rsplit("://").next()?.split([':', '/']).next()?;
                [qualified(host, namespace)?, part(&["hierarchynamespace"], ""), String::new()]
            }
            TransportType::SqlServer => {
                let address = part(&["datasource", "server", "address", "addr", "networkaddress"], "").to_lowercase();
                let address = address.trim_start_matches("tcp:").replace(' ', "");
                let (host, port) = address.split_once([',', '\\']).unwrap_or((&address, "1433"));
                let database = part(&["initialcatalog", "database"], "").to_lowercase();
                [format!("{}:{port}", qualified(host, namespace)?), database, part(&["queueschema"], "dbo")]
            }
            TransportType::AmazonSqs => {
                let identity = format!("{namespace}/{}", self.service_account.as_deref().unwrap_or("default"));
                [part(&["accesskeyid"], &identity), part(&["region"], ""), part(&["queuenameprefix"], "")]
            }
            TransportType::AzureStorageQueue => {
                let account = Some(part(&["queueendpoint", "accountname", "host"], "")).filter(|it| !it.is_empty())?;
                [account, part(&["endpointsuffix"], "core.windows.net"), part(&["path"], "")]
            }
            TransportType::Learning => return None,
        };
        Some(QueueId(Sha256::digest(format!("{place:?} {}", clean(&self.name))).into()))
    }

    /// Names the other instances that drain it, if there are any.
    pub fn shared_with_others(&self, instance: &Instance, drained: &PerInstance<QueueId>) -> Option<Trouble> {
        let (drained, own) = (drained.lock(), instance.key());
        let id = drained.get(&own)?;
        let others = drained.iter().filter(|(key, other)| **key != own && *other == id);
        let mut others: Vec<_> =
            others.map(|(key, _)| format!("{}/{}", key.namespace.as_deref().unwrap_or_default(), key.name)).collect();
        others.sort();
        let message = format!(
            "the queue \"{}\" is also drained by {}, so each instance gets only a part of its messages; give each its \
             own spec.transport.auditQueue, or set spec.ingestion.enabled to false on all but one",
            self.name,
            others.join(", ")
        );
        (!others.is_empty()).then(|| Trouble::new("Queue", "Shared", &message))
    }
}

/// The parts of a URL or the pairs of a connection string, by their keys in lower case and without spaces.
fn parts(text: &str) -> BTreeMap<String, String> {
    let mut parts: BTreeMap<String, String> = match Url::parse(text) {
        Ok(url) if url.has_host() => [
            ("scheme", url.scheme().to_owned()),
            ("username", url.username().to_owned()),
            ("host", url.host_str().unwrap_or_default().to_owned()),
            ("port", url.port().map(|port| port.to_string()).unwrap_or_default()),
            ("path", url.path().trim_start_matches('/').replace("%2F", "/").replace("%2f", "/")),
        ]
        .map(|(key, value)| (key.to_owned(), value))
        .into(),
        _ => {
            let pairs = text.split(';').filter_map(|pair| pair.split_once('='));
            pairs
                .map(|(key, value)| (key.split_whitespace().collect::<String>().to_lowercase(), clean(value).into()))
                .collect()
        }
    };
    parts.retain(|_, value| !value.is_empty());
    parts
}

/// An IPv6 address has colons of its own, and is in brackets if a port follows.
fn host_and_port(address: &str) -> (&str, Option<&str>) {
    if let Some((host, rest)) = address.strip_prefix('[').and_then(|rest| rest.split_once(']')) {
        return (host, rest.strip_prefix(':'));
    }
    match address.split_once(':') {
        Some((host, port)) if address.parse::<Ipv6Addr>().is_err() => (host, Some(port)),
        _ => (address, None),
    }
}

/// A Service's short name means another server in each namespace, and `localhost` another in each pod.
fn qualified(host: &str, namespace: &str) -> Option<String> {
    if let Ok(address) = host.parse::<Ipv6Addr>() {
        return (!address.is_loopback()).then(|| format!("[{address}]"));
    }
    let host = host.trim_end_matches('.').trim_end_matches(".cluster.local").trim_end_matches(".svc");
    match host {
        "" | "localhost" | "127.0.0.1" => None,
        _ if host.contains('.') => Some(host.into()),
        _ => Some(format!("{host}.{namespace}")),
    }
}

#[cfg(test)]
mod tests {
    use kube::runtime::reflector::ObjectRef;
    use serde_json::json;

    use super::*;
    use crate::fixtures::{instance, plan};

    const RABBIT: &str = "RabbitMQ.QuorumConventionalRouting";

    fn queue(transport: &str, name: &str) -> Queue {
        plan(json!({"transport": {"type": transport, "auditQueue": name}})).unwrap().queue.unwrap()
    }

    #[test]
    fn instances_in_two_namespaces_share_a_queue_if_their_addresses_lead_to_one_place() {
        for (transport, first, second, is_shared) in [
            (RABBIT, "amqp://a:b@mq.infra", "amqp://c:d@MQ.infra.svc.cluster.local:5672/%2f\n", true),
            (RABBIT, "amqp://a:b@mq.infra/shop", "Host = mq.infra; VirtualHost=shop; UserName=c", true),
            (RABBIT, "amqps://mq", "host=mq.one:5671", true),
            (RABBIT, "amqp://mq", "amqp://mq", false),
            (RABBIT, "amqp://localhost", "amqp://localhost", false),
            (RABBIT, "amqp://mq.infra/shop", "amqp://mq.infra/billing", false),
            ("PostgreSQL", "Host=db.infra;Database=bus;Password=a", "postgresql://b:c@db.infra:5432/bus", true),
            ("PostgreSQL", "Host=db.infra;Database=bus", "Host=db.infra;Database=bus;Queue Schema=b", false),
            ("AzureServiceBus", "A.bus.example", "Endpoint=sb://a.bus.example/;SharedAccessKey=b", true),
            ("AzureServiceBus", "a.bus.example", "Endpoint=sb://a.bus.example/;HierarchyNamespace=b", false),
            ("SQLServer", "Server=tcp:db.infra,1433;Database=Bus", "Data Source=db.infra;Initial Catalog=bus", true),
            ("SQLServer", "Server=db.infra\\a;Database=bus", "Server=db.infra\\b;Database=bus", false),
            ("AmazonSQS", "AccessKeyId=a;Region=r", "region=r;accesskeyid=a", true),
            ("AmazonSQS", "Region=r", "Region=r", false),
            ("AzureStorageQueue", "AccountName=a;AccountKey=a2V5", "AccountName=a;AccountKey=b3Ro", true),
            ("AzureStorageQueue", "AccountName=a", "AccountName=b", false),
            ("LearningTransport", "/queues", "/queues", false),
        ] {
            let queue = queue(transport, "audit");
            let id = queue.id("one", first);
            assert_eq!(id.is_some() && id == queue.id("two", second), is_shared, "{first} {second}");
        }
        assert_ne!(queue(RABBIT, "a").id("one", "amqp://mq"), queue(RABBIT, "b").id("one", "amqp://mq"));
    }

    #[test]
    fn a_server_is_told_by_its_whole_ipv6_address_and_by_the_port_that_workers_use() {
        for (transport, first, second, is_shared) in [
            (RABBIT, "amqp://[fd00::1]:5672", "amqp://[fd00::2]:5672", false),
            (RABBIT, "amqp://[fd00::1]", "host=[FD00:0::1]:5672", true),
            (RABBIT, "amqp://[::1]", "amqp://[::1]", false),
            (RABBIT, "host=mq:1;port=3", "host=mq:2;port=3", false),
            ("PostgreSQL", "Host=fd00::1;Port=5432;Database=bus", "Host=fd00::2;Port=5432;Database=bus", false),
            ("PostgreSQL", "Host=fd00::1;Database=bus", "postgresql://[fd00::1]:5432/bus", true),
        ] {
            let queue = queue(transport, "audit");
            let id = queue.id("one", first);
            for namespace in ["one", "two"] {
                assert_eq!(id.is_some() && id == queue.id(namespace, second), is_shared, "{first} {second}");
            }
        }
    }

    #[test]
    fn the_other_instance_is_named() {
        let (instance, queue, drained) = (instance(json!({})), queue(RABBIT, "audit"), PerInstance::default());
        let id = |text| queue.id("shop", text).unwrap();
        drained.lock().insert(instance.key(), id("amqp://mq"));
        drained.lock().insert(ObjectRef::new("apart").within("shop"), id("amqp://other"));
        assert_eq!(queue.shared_with_others(&instance, &drained), None);
        drained.lock().insert(ObjectRef::new("sales").within("trial"), id("amqp://mq"));
        assert!(
            queue.shared_with_others(&instance, &drained).unwrap().message.contains("also drained by trial/sales, so")
        );
    }

    #[test]
    fn an_instance_that_takes_nothing_or_is_led_elsewhere_drains_no_known_queue() {
        let variable = json!({"name": "SERVICECONTROL_AUDIT_CONNECTIONSTRING", "value": "host=other"});
        for changes in [
            json!({"suspend": true}),
            json!({"ingestion": {"enabled": false}}),
            json!({"replicas": 0, "scaling": {"mode": "External"}}),
            json!({"podTemplate": {"spec": {"containers": [{"name": "worker", "env": [variable]}]}}}),
        ] {
            assert!(plan(changes.clone()).unwrap().queue.is_none(), "{changes}");
        }
    }
}
