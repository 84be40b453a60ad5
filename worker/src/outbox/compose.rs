//! The messages that an audit instance sends, in the spellings that ServiceControl reads.

use std::time::Duration;

use serde_json::{Value, json};
use uuid::Uuid;

use crate::{
    message::{
        QueueMessage,
        fields::{Endpoint, Fields},
        headers::{Headers, name},
        ids::deterministic_guid,
        time::Ticks,
    },
    transport::Outgoing,
};

const NSERVICEBUS_VERSION: &str = "10.2.8";

/// Tells the primary that a message which it retried has now succeeded.
pub fn retry_acknowledgement(headers: &Headers, now: Ticks) -> Option<Outgoing> {
    let id =
        headers.get(name::RETRY_UNIQUE_MESSAGE_ID).filter(|_| !headers.contains(name::RETRY_ACKNOWLEDGEMENT_SENT))?;
    let destination = headers.get(name::RETRY_ACKNOWLEDGEMENT_QUEUE)?.to_owned();
    let headers =
        [(name::RETRY_SUCCESSFUL, &*now.to_wire()), (name::RETRY_UNIQUE_MESSAGE_ID, id)].into_iter().collect();
    let message = QueueMessage { native_id: Uuid::new_v4().to_string(), headers, ..QueueMessage::default() };
    Some(Outgoing { destination, message, time_to_live: None })
}

/// A stored message, for the audit log queue.
pub fn forward(mut message: QueueMessage, fields: &Fields, log_queue: &str) -> Outgoing {
    message.headers.remove(name::TIME_TO_BE_RECEIVED);
    if message.native_id.trim().is_empty() {
        message.native_id = fields.message_id.to_string();
    }
    Outgoing { destination: log_queue.into(), message, time_to_live: None }
}

/// Shows that the audit log queue can be reached.
pub fn probe(log_queue: &str) -> Outgoing {
    let message = QueueMessage { native_id: "0".repeat(32), ..QueueMessage::default() };
    Outgoing { destination: log_queue.into(), message, time_to_live: None }
}

/// The outcome of a custom check.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Check {
    pub id: &'static str,
    pub category: &'static str,
    /// How often it is reported while it does not change.
    pub interval: Duration,
    pub failure: Option<String>,
}

/// Speaks to the ServiceControl primary. Every pod gives the same host, as to the primary they are one instance.
pub struct Primary {
    queue: String,
    instance: String,
    host_id: Uuid,
}

impl Primary {
    pub fn new(queue: &str, instance: &str) -> Self {
        Self { queue: queue.into(), instance: instance.into(), host_id: deterministic_guid(&["Auditorium", instance]) }
    }

    pub fn new_endpoint(&self, Endpoint { name, host_id, host }: Endpoint, now: Ticks) -> Outgoing {
        let body = json!({"DetectedAt": now, "Endpoint": {"Name": name, "HostId": host_id, "Host": host}});
        self.command("ServiceControl.Contracts.EndpointControl.RegisterNewEndpoint", &body, now)
    }

    pub fn check_result(&self, check: &Check, now: Ticks) -> Outgoing {
        let body = json!({
            "HostId": self.host_id, "CustomCheckId": check.id, "Category": check.category,
            "HasFailed": check.failure.is_some(), "FailureReason": check.failure,
            "ReportedAt": now, "EndpointName": self.instance, "Host": self.instance,
        });
        let report = self.command("ServiceControl.Plugin.CustomChecks.Messages.ReportCustomCheckResult", &body, now);
        Outgoing { time_to_live: Some(Duration::from_mins(1)), ..report }
    }

    fn command(&self, message_type: &str, body: &Value, now: Ticks) -> Outgoing {
        let id = Uuid::new_v4().to_string();
        let headers = [
            (name::ENCLOSED_MESSAGE_TYPES, message_type),
            (name::CONTENT_TYPE, "application/json"),
            (name::MESSAGE_INTENT, "Send"),
            (name::MESSAGE_ID, &id),
            (name::CORRELATION_ID, &id),
            (name::CONVERSATION_ID, &Uuid::new_v4().to_string()),
            (name::TIME_SENT, &now.to_wire()),
            (name::VERSION, NSERVICEBUS_VERSION),
            (name::ORIGINATING_ENDPOINT, &self.instance),
            (name::ORIGINATING_MACHINE, &self.instance),
            (name::ORIGINATING_HOST_ID, &self.host_id.simple().to_string()),
        ];
        let headers = headers.into_iter().collect();
        let message = QueueMessage { native_id: id, headers, body: body.to_string().into() };
        Outgoing { destination: self.queue.clone(), message, time_to_live: None }
    }
}
