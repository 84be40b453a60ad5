//! Random messages and random queries, each query with a plain function that says which messages it means.

use auditorium_tests::Message;
use fastrand::Rng;
use serde_json::json;

const TYPES: [&str; 4] = ["Shop.Sales.Placed", "Shop.Billing.Placed", "Shop.Sales.Paid", "Shop.IEvent"];
const ENDPOINTS: [&str; 4] = ["Sales.Api", "Sales.Worker", "sales.worker", "Billing"];
const INTENTS: [&str; 3] = ["send", "publish", "reply"];
const TENANTS: [&str; 3] = ["zqacme", "zqacme zqnord", "zqnord"];
/// In milliseconds since 1970.
pub const START: i64 = 1_900_000_800_000;

#[derive(Clone)]
pub struct Sample {
    pub id: String,
    /// The first is the one that it is grouped by.
    pub types: Vec<&'static str>,
    pub endpoint: &'static str,
    pub sender: &'static str,
    pub host: String,
    pub intent: &'static str,
    pub is_system: bool,
    is_retried: bool,
    conversation: u128,
    saga: Option<u128>,
    /// The number of a message whose ids it mentions, in places that make them none of its own.
    mentions: usize,
    /// In milliseconds: when it was done, and how long it waited and was handled.
    pub processed: i64,
    pub waiting: i64,
    pub handling: i64,
    tenant: Option<&'static str>,
    note: Vec<String>,
    skus: Vec<u8>,
    /// In hundredths.
    total: i64,
    is_xml: bool,
    padding: usize,
}

pub type Meaning = Box<dyn Fn(&Sample) -> bool>;

/// No header has these syllables.
fn word(random: &mut Rng) -> String {
    (0..random.usize(1..3)).map(|_| random.choice(["qx", "xj", "жю"]).unwrap()).collect()
}

fn guid(number: u128) -> String {
    uuid::Uuid::from_u128(number | 0xabc << 100).to_string()
}

pub fn time(millis: i64) -> String {
    jiff::Timestamp::from_millisecond(millis).unwrap().to_string()
}

impl Sample {
    pub fn new(number: usize, random: &mut Rng) -> Self {
        let is_system = random.u8(..15) == 0;
        Self {
            id: format!("M-{number}"),
            types: (0..random.usize(1..3)).filter(|_| !is_system).map(|_| random.choice(TYPES).unwrap()).collect(),
            endpoint: random.choice(ENDPOINTS).unwrap(),
            sender: random.choice(ENDPOINTS).unwrap(),
            host: format!("node-{}", random.u8(..12)),
            intent: random.choice(INTENTS).unwrap(),
            is_system,
            is_retried: random.u8(..8) == 0,
            conversation: random.u128(..9),
            saga: Some(random.u128(10..15)).filter(|_| random.bool()),
            mentions: random.usize(..20),
            // No two are the same, and their order is not that of the keys.
            processed: START + number as i64 * 1000 + random.i64(0..900),
            waiting: random.i64(0..3000),
            handling: random.i64(0..5000) >> random.u8(..8),
            tenant: random.choice(TENANTS).filter(|_| random.bool()),
            note: (0..random.usize(..4)).map(|_| word(random)).collect(),
            skus: (0..random.usize(..3)).map(|_| random.u8(..5)).collect(),
            total: random.i64(-4..12) * 25,
            is_xml: random.bool(),
            padding: random.usize(..2000),
        }
    }

    pub fn body(&self) -> String {
        let (note, total) = (self.note.join(" "), format!("{:.2}", self.total as f64 / 100.0));
        let skus = self.skus.iter().map(|sku| format!("SKU{sku}"));
        let body = if self.is_xml {
            let lines: String = skus.map(|sku| ["<Line><Sku>", &sku, "</Sku></Line>"].concat()).collect();
            format!(
                "<Order><Inner><Note>{note}</Note><Sku>SKU1</Sku></Inner><Lines>{lines}</Lines><Total>{total}</Total></Order>"
            )
        } else {
            let lines = json!(Vec::from_iter(skus.map(|sku| json!({"Sku": sku}))));
            format!(r#"{{"Inner":{{"Note":"{note}","Sku":"SKU1"}},"Lines":{lines},"Total":{total}}}"#)
        };
        body + &" ".repeat(self.padding)
    }

    pub fn message(&self) -> Message {
        let (started, mentions) = (self.processed - self.handling, self.mentions);
        let types = Vec::from_iter(self.types.iter().map(|name| format!("{name}, Shop, Version=1.0"))).join(";");
        let mut message = Message::good(&self.id).without("EnclosedMessageTypes").with_body(self.body());
        for (name, value) in [
            ("EnclosedMessageTypes", Some(types).filter(|_| !self.is_system)),
            ("ControlMessage", self.is_system.then(|| "True".into())),
            ("ProcessingEndpoint", Some(self.endpoint.into())),
            ("OriginatingEndpoint", Some(self.sender.into())),
            ("ProcessingMachine", Some(self.host.clone())),
            ("MessageIntent", Some(self.intent.to_uppercase())),
            ("ConversationId", Some(guid(self.conversation))),
            ("InvokedSagas", self.saga.map(|saga| format!("Policy:{}", guid(saga)))),
            ("ServiceControl.RetryId", self.is_retried.then(|| "r".into())),
            ("TimeSent", Some(time(started - self.waiting))),
            ("ProcessingStarted", Some(time(started))),
            ("ProcessingEnded", Some(time(self.processed))),
            ("Own.Tenant", self.tenant.map(str::to_owned)),
            ("Own.Mentions", Some(format!("M-{mentions} {} zqnord", guid(mentions as u128)))),
        ] {
            message = value.iter().fold(message, |message, value| message.with(name, value));
        }
        message.headers.insert(
            "traceparent".into(),
            format!("00-{}-00f067aa0ba902b7-01", guid(self.conversation + 5).replace('-', "")),
        );
        message
    }
}

fn clause(random: &mut Rng) -> (String, Meaning) {
    fn with(text: String, meaning: impl Fn(&Sample) -> bool + 'static) -> (String, Meaning) {
        (text, Box::new(meaning))
    }
    let (number, word, name) = (random.i64(0..20), word(random), random.choice(ENDPOINTS).unwrap());
    let (kind, tenant, id) = (random.choice(TYPES).unwrap(), random.choice(TENANTS).unwrap(), guid(number as u128));
    let short = &kind[kind.rfind('.').unwrap()..];
    match random.u8(..26) {
        0 => with(word.to_uppercase(), move |it| it.note.contains(&word)),
        1 => with(format!("{word}*"), move |it| it.note.iter().any(|own| own.starts_with(&word))),
        2 => with(format!("“qx {word}”"), move |it| {
            it.note.windows(2).any(|pair| pair[0] == "qx" && pair[1] == word)
        }),
        3 => with(format!("type:{kind}"), move |it| it.types.contains(&kind)),
        4 => with(format!("TYPE:{}", short[1..].to_lowercase()), move |it| {
            it.types.iter().any(|own| own.ends_with(short))
        }),
        5 => with("type:(Paid OR IEvent)".into(), |it| it.types.iter().any(|own| TYPES[2..].contains(own))),
        6 => with(format!("endpoint:{name}"), move |it| it.endpoint.eq_ignore_ascii_case(name)),
        7 => with("sender:Sales.*".into(), |it| it.sender != "Billing"),
        8 => with(format!("host:node-{number}"), move |it| it.host == format!("node-{number}")),
        9 => with("intent:publish".into(), |it| it.intent == "publish"),
        10 => with(format!("id:m-{number}"), move |it| it.id == format!("M-{number}")),
        11 => with(format!("conversation:{id}"), move |it| it.conversation == number as u128),
        12 => with(format!("saga:{id}"), move |it| it.saga == Some(number as u128)),
        13 => with(format!("trace:{}", id.replace('-', "")), move |it| it.conversation + 5 == number as u128),
        14 => with("retried:true".into(), |it| it.is_retried),
        15 => with("system:true".into(), |it| it.is_system),
        16 => with(format!("processing_time:>{}ms", 10 * number), move |it| it.handling > 10 * number),
        17 => with(format!("critical_time:[1s TO {}s]", number + 1), move |it| {
            (1000..=1000 * (number + 1)).contains(&(it.waiting + it.handling))
        }),
        18 => with(format!("delivery_time:<={}ms", 100 * number), move |it| it.waiting <= 100 * number),
        19 => with(format!("size:>={}", 107 * number), move |it| it.body().len() as i64 >= 107 * number),
        20 => {
            with(format!("header.own.tenant:\"{tenant}\""), move |it| it.tenant.is_some_and(|own| own.contains(tenant)))
        }
        21 => with("header.Own.Tenant:*".into(), |it| it.tenant.is_some()),
        22 => with(format!("body.Inner.Note:{word}"), move |it| it.note.contains(&word)),
        23 => with(format!("body.Lines.Sku:sku{}", number % 5), move |it| it.skus.contains(&(number as u8 % 5))),
        24 => with(format!("body.Total:{}", (number - 4) as f64 / 4.0), move |it| it.total == (number - 4) * 25),
        _ => with(format!("body.total:>{}", number as f64 / 8.0), move |it| 2 * it.total > number * 25),
    }
}

/// A query that has brackets only where its meaning needs them. Level 0 is `OR`, 1 is `AND`, and 2 is one clause.
pub fn query(random: &mut Rng, level: u8, depth: u8) -> (String, Meaning) {
    if level == 2 {
        let (text, meaning) = if depth > 0 && random.u8(..4) == 0 {
            let (inner, meaning) = query(random, 0, depth - 1);
            (format!("({inner})"), meaning)
        } else {
            clause(random)
        };
        let sign = random.choice(["", "", "", "", "-", "NOT "]).unwrap();
        return (format!("{sign}{text}"), Box::new(move |sample| meaning(sample) == sign.is_empty()));
    }
    let parts = (0..random.choice([1, 1, 2]).unwrap()).map(|_| query(random, level + 1, depth));
    let (texts, meanings): (Vec<_>, Vec<_>) = parts.unzip();
    match level {
        0 => (texts.join(" OR "), Box::new(move |sample| meanings.iter().any(|it| it(sample)))),
        _ => (
            texts.join(random.choice([" ", " AND "]).unwrap()),
            Box::new(move |sample| meanings.iter().all(|it| it(sample))),
        ),
    }
}
