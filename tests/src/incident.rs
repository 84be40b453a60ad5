//! Half an hour in a shop, with something worth finding: a slow endpoint, a burst, a saga and a failed import.

use jiff::{SignedDuration, Timestamp};
use serde_json::json;

use crate::{Message, workload};

/// For six minutes, its handlers take seconds.
pub const SLOW_ENDPOINT: &str = "Billing.Worker";
/// For two minutes, there is more of this than of all else.
pub const BURST_TYPE: &str = "Shop.Pricing.Messages.PriceChanged";
/// How many of those there are.
pub const BURST: usize = 420;
/// An order whose payment times out once.
pub const SAGA: &str = "7b1e4c0a-52d3-4f7e-9a61-3c8d2e5f0b94";
/// The conversation of that order.
pub const CONVERSATION: &str = "c4f1a9d2-6e35-4b08-8d17-f2a06b93e571";
/// Its trace.
pub const TRACE: &str = "4bf92f3577b34da6a3ce929d0e0e4736";

const SECONDS: f64 = 1800.0;
const STEADY: usize = 1500;
const SAGA_TYPE: &str = "Shop.Sagas.OrderPolicy";
/// The order's messages: the type, the endpoint, which earlier one caused it, when it was sent, and the saga's status
/// afterwards, if the saga handled it.
const ORDER: [(&str, &str, Option<usize>, f64, &str); 8] = [
    ("Sales.Messages.PlaceOrder", "Sales.Api", None, 0.0, ""),
    ("Sales.Messages.OrderPlaced", "Sales.Worker", Some(0), 0.3, "AwaitingPayment"),
    ("Billing.Messages.ChargeCard", SLOW_ENDPOINT, Some(1), 0.6, ""),
    ("Stock.Messages.ReserveStock", "Stock.Worker", Some(1), 0.6, ""),
    ("Stock.Messages.StockReserved", "Sales.Worker", Some(3), 0.9, "Reserved"),
    ("Sales.Messages.PaymentOverdue", "Sales.Worker", Some(1), 3.0, "Overdue"),
    ("Billing.Messages.CardCharged", "Sales.Worker", Some(2), 4.4, "Paid"),
    ("Shipping.Messages.ShipOrder", "Shipping.Worker", Some(6), 4.7, ""),
];

/// Its messages.
pub struct Incident {
    /// Those that lists show.
    pub audits: Vec<Message>,
    /// The saga's updates, and the message that becomes a failed import.
    pub others: Vec<Message>,
}

impl Incident {
    /// One that began half an hour ago.
    pub fn ending_now() -> Self {
        let (clock, mut random) =
            (Clock(Timestamp::now() - SignedDuration::from_secs_f64(SECONDS)), fastrand::Rng::with_seed(1));
        let mut around = |usual: f64| usual * (random.f64() + random.f64() + random.f64() - 1.5).exp();
        let mut audits = Vec::new();
        for (number, message) in workload(STEADY + BURST, u64::MAX).enumerate() {
            let (message, sent) = match number.checked_sub(STEADY) {
                None => (message, (SECONDS - 20.0) * number as f64 / STEADY as f64 + around(4.0)),
                Some(place) => (
                    at(message, BURST_TYPE, "Pricing.Worker"),
                    1260.0 + 110.0 * place as f64 / BURST as f64 + around(4.0),
                ),
            };
            let is_slow = message.header("ProcessingEndpoint") == SLOW_ENDPOINT && (600.0..960.0).contains(&sent);
            audits.push(clock.timed(message, sent, around(0.04), around(if is_slow { 3.5 } else { 0.02 })));
        }
        let unusable = Message::good("9d2f6c1e-0b7a-4e58-b3c4-81a5f7d0e269").without("ProcessingEndpoint");
        let mut incident =
            Self { audits, others: vec![unusable.with("EnclosedMessageTypes", "Legacy.Import.CustomerRow")] };
        (0..ORDER.len()).for_each(|step| incident.add_of_order(step, &clock));
        incident
    }

    fn add_of_order(&mut self, step: usize, clock: &Clock) {
        let id = |step: usize| format!("5a0c93e7-41b6-4d2f-a8e3-6f1b7c2d940{step}");
        let (kind, endpoint, cause, sent, status) = ORDER[step];
        let (kind, sent, sender) =
            (format!("Shop.{kind}"), 780.0 + sent, cause.map_or("Storefront", |cause| ORDER[cause].1));
        let body = json!({"OrderNumber": "SO91123043", "Customer": {"Email": "ada@example.com"}, "Total": 149.5});
        let mut message = at(Message::good(&id(step)), &kind, endpoint)
            .with("ConversationId", CONVERSATION)
            .with("OriginatingEndpoint", sender)
            .with_body(body.to_string());
        message.headers.insert("traceparent".into(), format!("00-{TRACE}-00f067aa0ba902b{step}-01"));
        message.headers.extend(cause.map(|cause| ("NServiceBus.RelatedTo".into(), id(cause))));
        if !status.is_empty() {
            message = message.with("InvokedSagas", &format!("{SAGA_TYPE}:{SAGA}"));
            let caused = (0..ORDER.len()).filter(|&later| ORDER[later].2 == Some(step)).map(|later| {
                json!({"ResultingMessageId": id(later), "MessageType": format!("Shop.{}", ORDER[later].0), "Destination": ORDER[later].1})
            });
            let state = json!({"OrderNumber": "SO91123043", "Status": status, "IsReserved": step > 1, "Reminders": u8::from(step > 4)});
            self.others.push(Message::saga_update(json!({
                "SagaId": SAGA, "SagaType": SAGA_TYPE, "Endpoint": endpoint, "SagaState": state.to_string(),
                "IsNew": step == 1, "IsCompleted": status == "Paid",
                "StartTime": clock.at(sent + 0.15), "FinishTime": clock.at(sent + 0.3),
                "Initiator": {
                    "InitiatingMessageId": id(step), "MessageType": kind, "OriginatingEndpoint": sender,
                    "IsSagaTimeoutMessage": status == "Overdue",
                },
                "ResultingMessages": Vec::from_iter(caused),
            })));
        }
        self.audits.push(clock.timed(message, sent, 0.15, if endpoint == SLOW_ENDPOINT { 3.65 } else { 0.15 }));
    }
}

fn at(mut message: Message, kind: &str, endpoint: &str) -> Message {
    message.headers.retain(|name, _| !name.starts_with("$.diagnostics.host"));
    let host = format!("{}-0", endpoint.to_lowercase().replace('.', "-"));
    message.with("EnclosedMessageTypes", kind).with("ProcessingEndpoint", endpoint).with("ProcessingMachine", &host)
}

/// Counts seconds from the start.
struct Clock(Timestamp);

impl Clock {
    fn at(&self, seconds: f64) -> Timestamp {
        self.0 + SignedDuration::from_secs_f64(seconds)
    }

    fn timed(&self, message: Message, sent: f64, waiting: f64, handling: f64) -> Message {
        let times =
            [("TimeSent", sent), ("ProcessingStarted", sent + waiting), ("ProcessingEnded", sent + waiting + handling)];
        let wire = |seconds| self.at(seconds).strftime("%Y-%m-%d %H:%M:%S:%6f Z").to_string();
        times.into_iter().fold(message, |message, (name, seconds)| message.with(name, &wire(seconds)))
    }
}
