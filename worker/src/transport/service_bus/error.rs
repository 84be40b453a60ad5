//! What the refusals of Service Bus mean.

use std::time::Duration;

use super::amqp;
use crate::monitor::{Fault, Reason};

/// The broker ends a link with this when it has been unused for ten minutes.
pub const DETACH_FORCED: &str = "amqp:link:detach-forced";
pub const TIME_LIMIT: Duration = Duration::from_secs(30);

const RIGHTS: &str = "; check ConnectionString. Receiving needs the right Listen (the role Data Receiver), sending needs \
                      Send (Data Sender), and set-up needs Manage (Data Owner)";

impl From<amqp::Error> for Fault {
    fn from(error: amqp::Error) -> Self {
        let (condition, description) = match error {
            amqp::Error::Refused(condition, description) => (condition, description),
            amqp::Error::Silent => return Fault::new(Reason::Timeout, "Service Bus has stopped answering"),
            amqp::Error::Broken(cause) => {
                return Fault::new(Reason::Disconnected, format_args!("the connection to Service Bus broke: {cause}"));
            }
        };
        let reason = match condition.as_str() {
            "com.microsoft:server-busy" => Reason::Overloaded,
            "com.microsoft:timeout" => Reason::Timeout,
            "com.microsoft:message-lock-lost" => Reason::Cancelled,
            "amqp:unauthorized-access" => Reason::AccessRefused,
            "amqp:not-found" | "com.microsoft:entity-disabled" => Reason::QueueNotFound,
            "amqp:resource-limit-exceeded" => Reason::Rejected,
            "amqp:link:message-size-exceeded" | "amqp:not-allowed" | "com.microsoft:argument-out-of-range" => {
                Reason::Unsendable
            }
            DETACH_FORCED | "amqp:connection:forced" => Reason::Disconnected,
            _ => Reason::Error,
        };
        refusal(reason, &condition, &description)
    }
}

/// For a management request, whether by AMQP or by HTTP.
pub fn of_status(status: u16, description: &str) -> Fault {
    let reason = match status {
        401 | 403 => Reason::AccessRefused,
        404 => Reason::QueueNotFound,
        408 => Reason::Timeout,
        409 => Reason::Conflict,
        410 => Reason::Cancelled,
        429 | 503 => Reason::Overloaded,
        _ => Reason::Error,
    };
    refusal(reason, &status.to_string(), description)
}

fn refusal(reason: Reason, code: &str, description: &str) -> Fault {
    let advice = match reason {
        Reason::AccessRefused => RIGHTS,
        Reason::QueueNotFound => "; enable the queue or create it, or run with --setup",
        Reason::Overloaded => "; to leave more for your endpoints, set Transport/MaxMessagesPerSecond",
        _ => "",
    };
    // What follows is different each time, and of use only to Microsoft's support.
    let description = description.split("TrackingId").next().unwrap_or_default().trim_end_matches([' ', '.']);
    Fault::new(reason, format_args!("Service Bus answered {code}: {description:.400}{advice}"))
}

/// Waits for the broker, but not for ever.
pub async fn in_time<T>(work: impl Future<Output = Result<T, Fault>>) -> Result<T, Fault> {
    let slow = |_| Fault::new(Reason::Timeout, format_args!("Service Bus did not answer within {TIME_LIMIT:?}"));
    tokio::time::timeout(TIME_LIMIT, work).await.map_err(slow)?
}
