//! More of the standard workload than its generator could make in time: the same messages with new ids and times.

use std::ops::Range;

use auditorium_tests::{Message, workload};
use jiff::{SignedDuration, Timestamp, civil::DateTime, tz::Offset};

const ORIGINALS: usize = 200_000;
const WIRE_TIME: &str = "%Y-%m-%d %H:%M:%S:%6f Z";
const GUID: usize = 36;
/// Each with where in its value a GUID begins.
const GUIDS: [(&str, usize); 6] = [
    ("NServiceBus.MessageId", 0),
    ("NServiceBus.ConversationId", 0),
    ("NServiceBus.CorrelationId", 0),
    ("NServiceBus.RelatedTo", 0),
    ("NServiceBus.InvokedSagas", "Shop.Sagas.OrderPolicy:".len()),
    ("ServiceControl.SagaStateChange", 0),
];
const TIMES: [&str; 3] = ["NServiceBus.TimeSent", "NServiceBus.ProcessingStarted", "NServiceBus.ProcessingEnded"];

pub fn time_of(message: &Message, header: &str) -> Timestamp {
    Offset::UTC.to_timestamp(DateTime::strptime("%Y-%m-%d %H:%M:%S:%f Z", message.header(header)).unwrap()).unwrap()
}

/// `count` messages in the order of their times, which end before `end`.
pub fn variations(count: usize, end: Timestamp) -> impl Iterator<Item = Message> {
    variations_of(3, count, end)
}

/// The same of the workload with this seed.
pub fn variations_of(seed: u64, count: usize, end: Timestamp) -> impl Iterator<Item = Message> {
    let originals: Vec<_> = workload(ORIGINALS.min(count), seed).collect();
    let [first, last] = [0, originals.len() - 1].map(|place| time_of(&originals[place], TIMES[2]));
    let (span, rounds) = (last.duration_since(first), count.div_ceil(originals.len()));
    (0..count).map(move |number| {
        let round = number / originals.len();
        let shift = end.duration_since(last) - (span + SignedDuration::from_micros(7919)) * (rounds - round) as i32;
        vary(originals[number % originals.len()].clone(), round as u64, shift)
    })
}

fn vary(mut message: Message, round: u64, shift: SignedDuration) -> Message {
    let renew = |text: &mut String, range| {
        let mut bytes = std::mem::take(text).into_bytes();
        renew_digits(&mut bytes, range, 16, round);
        *text = String::from_utf8(bytes).unwrap();
    };
    for (name, start) in GUIDS {
        if let Some(value) = message.headers.get_mut(name) {
            // The digits that give a GUID's version and variant stay.
            [0..14, 15..19, 20..GUID].into_iter().for_each(|part| renew(value, start + part.start..start + part.end));
        }
    }
    renew(message.headers.get_mut("traceparent").unwrap(), 3..52);
    let times = TIMES.map(|name| time_of(&message, name) + shift);
    for (name, time) in TIMES.into_iter().zip(times) {
        *message.headers.get_mut(name).unwrap() = time.strftime(WIRE_TIME).to_string();
    }
    message.native_id = message.header("MessageId").into();

    let text = str::from_utf8(&message.body).unwrap();
    let after = |label: &str| text.find(label).unwrap() + label.len();
    let (order, number, time) = (after(r#""OrderId":""#), after(r#""OrderNumber":"SO"#), after(r#""OccurredAt":""#));
    let time = time..time + text[time..].find('+').unwrap();
    renew_digits(&mut message.body, order + 20..order + GUID, 16, round);
    renew_digits(&mut message.body, order..order + 14, 16, round);
    renew_digits(&mut message.body, number..number + 8, 10, round);
    message.body.splice(time, times[0].strftime("%Y-%m-%dT%H:%M:%S.%6f").to_string().into_bytes());
    message
}

/// Within a round, equal digits stay equal, so that messages still refer to each other.
fn renew_digits(text: &mut [u8], range: Range<usize>, base: u32, round: u64) {
    let mut random = fastrand::Rng::with_seed(round);
    for byte in &mut text[range] {
        if let Some(digit) = char::from(*byte).to_digit(base) {
            *byte = char::from_digit((digit + random.u32(..base)) % base, base).unwrap() as u8;
        }
    }
}
