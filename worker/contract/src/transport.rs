//! The names of queueing systems, as ServiceControl spells them.

use std::{fmt, str::FromStr};

use crate::value::{InvalidValue, clean};

/// A queueing system that the worker can drain.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum TransportType {
    /// RabbitMQ, in one of NServiceBus's four topologies.
    RabbitMq(QueueType, Routing),
    /// Tables in PostgreSQL.
    PostgreSql,
    /// Amazon SQS.
    AmazonSqs,
    /// Azure Storage Queues.
    AzureStorageQueue,
    /// Files in a folder.
    Learning,
    /// Azure Service Bus.
    AzureServiceBus,
    /// Tables in SQL Server.
    SqlServer,
}

/// The kind of RabbitMQ queue.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum QueueType {
    /// Replicated.
    Quorum,
    /// On one node.
    Classic,
}

/// How a send reaches a RabbitMQ queue.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Routing {
    /// Through a fanout exchange of the queue's name.
    Conventional,
    /// Through the default exchange.
    Direct,
}

use {QueueType::*, Routing::*, TransportType::*};

/// Each transport with its name.
pub const TRANSPORTS: &[(&str, TransportType)] = &[
    ("RabbitMQ.QuorumConventionalRouting", RabbitMq(Quorum, Conventional)),
    ("RabbitMQ.QuorumDirectRouting", RabbitMq(Quorum, Direct)),
    ("RabbitMQ.ClassicConventionalRouting", RabbitMq(Classic, Conventional)),
    ("RabbitMQ.ClassicDirectRouting", RabbitMq(Classic, Direct)),
    ("NetStandardAzureServiceBus", AzureServiceBus),
    ("SQLServer", SqlServer),
    ("PostgreSQL", PostgreSql),
    ("AmazonSQS", AmazonSqs),
    ("AzureStorageQueue", AzureStorageQueue),
    ("LearningTransport", Learning),
];

/// Retired and short names, and the last part of each .NET class name that has named a transport. The misspellings are real.
pub const ALIASES: &[(&str, TransportType)] = &[
    ("RabbitMQ.ConventionalRouting", RabbitMq(Classic, Conventional)),
    ("RabbitMQ.DirectRouting", RabbitMq(Classic, Direct)),
    ("RabbitMQQuorumConventionalRoutingTransportCustomization", RabbitMq(Quorum, Conventional)),
    ("RabbitMQQuorumDirectRoutingTransportCustomization", RabbitMq(Quorum, Direct)),
    ("RabbitMQClassicConventionalRoutingTransportCustomization", RabbitMq(Classic, Conventional)),
    ("RabbitMQClassicDirectRoutingTransportCustomization", RabbitMq(Classic, Direct)),
    ("RabbitMQConventionalRoutingTransportCustomization", RabbitMq(Classic, Conventional)),
    ("RabbitMQDirectRoutingTransportCustomization", RabbitMq(Classic, Direct)),
    ("QuorumConventialRoutingTopologyRabbitMQTransport", RabbitMq(Quorum, Conventional)),
    ("QuorumDirectRoutingTopologyRabbitMQTransport", RabbitMq(Quorum, Direct)),
    ("ClassicConventialRoutingTopologyRabbitMQTransport", RabbitMq(Classic, Conventional)),
    ("ClassicDirectRoutingTopologyRabbitMQTransport", RabbitMq(Classic, Direct)),
    ("ConventialRoutingTopologyRabbitMQTransport", RabbitMq(Classic, Conventional)),
    ("DirectRoutingTopologyRabbitMQTransport", RabbitMq(Classic, Direct)),
    ("RabbitMQTransport", RabbitMq(Classic, Conventional)),
    ("AzureServiceBus", AzureServiceBus),
    ("AzureServiceBus.Forwarding", AzureServiceBus),
    ("ASBSTransportCustomization", AzureServiceBus),
    ("AzureServiceBusTransport", AzureServiceBus),
    ("Azure Service Bus", AzureServiceBus),
    ("SqlServerTransportCustomization", SqlServer),
    ("SqlServerTransport", SqlServer),
    ("ServiceControlSQLServerTransport", SqlServer),
    ("SQL Server", SqlServer),
    ("Postgres", PostgreSql),
    ("PostgreSqlTransportCustomization", PostgreSql),
    ("SQS", AmazonSqs),
    ("SQSTransportCustomization", AmazonSqs),
    ("SqsTransport", AmazonSqs),
    ("ServiceControlSqsTransport", AmazonSqs),
    ("AzureStorageQueues", AzureStorageQueue),
    ("ASQTransportCustomization", AzureStorageQueue),
    ("AzureStorageQueueTransport", AzureStorageQueue),
    ("ServiceControlAzureStorageQueueTransport", AzureStorageQueue),
    ("Learning", Learning),
    ("LearningTransportCustomization", Learning),
];

/// The transports of ServiceControl that we lack, each with what its names hold, in lower case.
pub const LACKING: &[(&str, &[&str])] = &[
    ("The endpoint-oriented topology of Service Bus", &["endpointoriented"]),
    ("MSMQ", &["msmq"]),
    ("IBM MQ", &["ibmmq", "ibm mq"]),
];

/// The names of the transports that we have.
pub fn names() -> Vec<&'static str> {
    TRANSPORTS.iter().map(|&(name, _)| name).collect()
}

/// What is said of one of [`LACKING`].
pub fn lacks(transport: &str) -> String {
    format!("{transport} is not supported; use one of {}", names().join(", "))
}

impl FromStr for TransportType {
    type Err = InvalidValue;

    fn from_str(text: &str) -> Result<Self, InvalidValue> {
        let text = clean(text);
        let class_name = text.split_once(',').and_then(|(class, _assembly)| class.trim().rsplit('.').next());
        let wanted = class_name.unwrap_or(text);
        let found = TRANSPORTS.iter().chain(ALIASES).find(|(name, _)| name.eq_ignore_ascii_case(wanted));
        found.map(|&(_, transport)| transport).ok_or_else(|| {
            let text = text.to_lowercase();
            let lacking = LACKING.iter().find(|(_, marks)| marks.iter().any(|mark| text.contains(mark)));
            InvalidValue(lacking.map_or_else(|| format!("use one of {}", names().join(", ")), |(name, _)| lacks(name)))
        })
    }
}

impl fmt::Display for TransportType {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let name = TRANSPORTS.iter().find(|(_, transport)| transport == self).map_or("", |&(name, _)| name);
        formatter.write_str(name)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_class_names_and_aliases_select_the_topology() {
        let assembly = "ServiceControl.Transports.RabbitMQ";
        let class = |name: &str| format!("{assembly}.{name}, {assembly}");
        for (text, expected) in [
            ("rabbitmq.quorumdirectrouting\n".to_owned(), "RabbitMQ.QuorumDirectRouting"),
            ("RabbitMQ.DirectRouting".to_owned(), "RabbitMQ.ClassicDirectRouting"),
            (class("RabbitMQQuorumDirectRoutingTransportCustomization"), "RabbitMQ.QuorumDirectRouting"),
            (class("QuorumConventialRoutingTopologyRabbitMQTransport"), "RabbitMQ.QuorumConventionalRouting"),
            (
                "NServiceBus.RabbitMQTransport, NServiceBus.Transports.RabbitMQ".to_owned(),
                "RabbitMQ.ClassicConventionalRouting",
            ),
            ("NServiceBus.SqsTransport, NServiceBus.AmazonSQS".to_owned(), "AmazonSQS"),
            ("A.ASQ.ASQTransportCustomization, A.ASQ".to_owned(), "AzureStorageQueue"),
            ("A.ASBS.ASBSTransportCustomization, A.ASBS".to_owned(), "NetStandardAzureServiceBus"),
            ("AzureServiceBus.Forwarding".to_owned(), "NetStandardAzureServiceBus"),
            ("NServiceBus.SqlServerTransport, NServiceBus.Transport.SQLServer".to_owned(), "SQLServer"),
            ("postgres".to_owned(), "PostgreSQL"),
        ] {
            assert_eq!(text.parse::<TransportType>().unwrap().to_string(), expected);
        }
    }

    #[test]
    fn a_transport_that_we_lack_is_refused_by_name() {
        for (text, name) in [
            ("AzureServiceBus.EndpointOriented", "The endpoint-oriented topology of Service Bus"),
            ("msmq", "MSMQ"),
            ("IBMMQ", "IBM MQ"),
        ] {
            let refusal = text.parse::<TransportType>().unwrap_err().0;
            assert!(
                refusal.starts_with(&format!("{name} is not supported")) && refusal.contains("AmazonSQS"),
                "{refusal}"
            );
        }
    }

    #[test]
    fn an_unknown_name_is_answered_with_the_known_ones() {
        assert!("Kafka".parse::<TransportType>().unwrap_err().0.contains("RabbitMQ.ClassicDirectRouting"));
    }
}
