//! Seeded random queries, against a plain scan of the same messages.

use auditorium_tests::{Message, Rig, Worker, api::encode, until, worker::SEAL_SOON};
use fastrand::Rng;

use crate::lists::SORTS;

const COUNT: usize = 6000;
const ENDPOINTS: [&str; 3] = ["Sales", "Billing", "Stock"];

struct Sample {
    id: String,
    kind: String,
    endpoint: &'static str,
    /// In seconds: sent, started and ended.
    times: [i64; 3],
    is_retried: bool,
    /// The words of a header, and of the body.
    texts: [Vec<String>; 2],
}

/// No other header has these syllables.
fn word(random: &mut Rng) -> String {
    (0..random.usize(1..5)).map(|_| random.choice(["zq", "qx", "xj", "жю"]).unwrap()).collect()
}

fn time(seconds: i64) -> String {
    jiff::Timestamp::from_second(1_900_000_000 + seconds).unwrap().to_string()
}

impl Sample {
    fn new(number: usize, random: &mut Rng) -> Self {
        let sent = number as i64 / 3 + random.i64(-20..20);
        Self {
            id: format!("{}{number}", random.choice(["a", "B", "c"]).unwrap()),
            kind: format!("Shop.{}", random.choice(["alpha", "Beta", "Gamma"]).unwrap()),
            endpoint: random.choice(ENDPOINTS).unwrap(),
            times: [sent, number as i64, number as i64 + random.i64(0..500)],
            is_retried: random.u8(..10) == 0,
            texts: [2, 6].map(|most| (0..random.usize(0..=most)).map(|_| word(random)).collect()),
        }
    }

    fn message(&self) -> Message {
        let named =
            Message::good(&self.id).with("EnclosedMessageTypes", &self.kind).with("ProcessingEndpoint", self.endpoint);
        let times = ["TimeSent", "ProcessingStarted", "ProcessingEnded"].into_iter().zip(self.times);
        let message = times.fold(named, |message, (name, seconds)| message.with(name, &time(seconds)));
        let message =
            message.with("Own.Words", &self.texts[0].join(" ")).with_body(self.texts[1].join(", ").to_uppercase());
        if self.is_retried { message.with("ServiceControl.RetryId", "r") } else { message }
    }

    /// A term's spaces stand for any gap, and an end without `*` is the end of a word.
    fn has(&self, term: &str) -> bool {
        let wanted = format!(" {term} ").replace(" *", "").replace("* ", "");
        self.texts.iter().any(|words| format!(" {} ", words.join(" ")).contains(&wanted))
    }

    /// The start of processing breaks ties, as the storage key begins with it.
    fn place(&self, sort: &str) -> (i64, String, i64) {
        let [sent, started, ended] = self.times;
        let (number, text) = match sort {
            "time_sent" => (sent, ""),
            "processed_at" => (ended, ""),
            "critical_time" => (ended - sent, ""),
            "processing_time" => (ended - started, ""),
            "delivery_time" => (started - sent, ""),
            "status" => (self.is_retried.into(), ""),
            "message_type" => (0, &*self.kind),
            _ => (0, &*self.id),
        };
        (number, text.to_lowercase(), started)
    }
}

fn term(random: &mut Rng) -> String {
    let words: Vec<_> = (0..random.choice([1, 1, 2, 3]).unwrap()).map(|_| word(random)).collect();
    let [start, end] = [(); 2].map(|()| if random.u8(..3) == 0 { "*" } else { "" });
    format!("{start}{}{end}", words.join(" "))
}

#[tokio::test]
async fn random_queries_agree_with_a_scan_before_during_and_after_sealing() {
    let (rig, mut random) = (Rig::new().await, Rng::with_seed(1));
    let samples: Vec<_> = (0..COUNT).map(|number| Sample::new(number, &mut random)).collect();
    let messages: Vec<_> = samples.iter().map(Sample::message).collect();
    // Slowly at first, for enough splits to merge into one of several zones.
    let mut first = rig.worker(&[]).await;
    for part in messages[..5000].chunks(230) {
        let indexed = first.metric("messages_indexed_total", &[]).await as usize;
        rig.queue.publish(part).await;
        first.wait_for_metric("messages_indexed_total", &[], indexed + part.len()).await;
    }
    until("a merge", async || first.metric("stage_busy_seconds_total", &["merge"]).await > 0.0).await;
    let mut second = rig.worker(&[("Search_CacheSize", "200Ki")]).await;
    rig.queue.publish(&messages[5000..]).await;
    second.api.wait_for(COUNT).await;

    assert!(ask(250, [&first, &second], &samples, &mut random).await > 150);
    assert!(second.metric("index_cache_bytes", &[]).await <= 200.0 * 1024.0);

    first.stop().await;
    second.stop().await;
    let (sealer, reader) =
        tokio::join!(rig.worker(&[SEAL_SOON]), rig.worker(&[SEAL_SOON, ("Search_CacheSize", "200Ki")]));
    let asking = async {
        loop {
            ask(10, [&sealer, &reader], &samples, &mut random).await;
            tokio::time::sleep(std::time::Duration::from_millis(200)).await;
        }
    };
    tokio::select! { () = rig.sealed() => {}, () = asking => {} }
    assert!(ask(150, [&sealer, &reader], &samples, &mut random).await > 90);
}

/// Returns how many of the queries had an answer that was not empty.
async fn ask(queries: usize, workers: [&Worker; 2], samples: &[Sample], random: &mut Rng) -> usize {
    let mut answered = 0;
    for number in 0..queries {
        let terms: Vec<_> = (0..random.usize(0..3)).map(|_| term(random)).collect();
        let (sort, is_ascending) = (random.choice(SORTS).unwrap(), random.bool());
        let endpoint = random.bool().then(|| random.choice(ENDPOINTS).unwrap());
        let range = random.bool().then(|| random.i64(-50..2000)).map(|from| from..=from + random.i64(0..1500));
        let (size, page) = (random.usize(1..40), if range.is_some() { 1 } else { random.usize(1..4) });

        let mut expected: Vec<_> =
            samples.iter().filter(|it| terms.is_empty() || terms.iter().any(|term| it.has(term))).collect();
        expected.retain(|it| {
            endpoint.is_none_or(|name| name == it.endpoint)
                && range.as_ref().is_none_or(|range| range.contains(&it.times[0]))
        });
        expected.sort_by_cached_key(|it| it.place(sort));
        if !is_ascending {
            expected.reverse();
        }

        let text = if terms.is_empty() {
            "*".into()
        } else {
            terms.iter().map(|term| format!("\"{term}\" ")).collect::<String>()
        };
        let route = match (&range, endpoint) {
            (Some(range), _) => format!(
                "/messages2?from={}&to={}&endpoint_name={}&page_size",
                time(*range.start()),
                time(*range.end()),
                endpoint.unwrap_or("")
            ),
            (None, Some(name)) => format!("/endpoints/{name}/messages/search?page={page}&per_page"),
            (None, None) => format!("/messages/search?page={page}&per_page"),
        };
        let path = format!(
            "{route}={size}&sort={sort}&direction={}&q={}",
            if is_ascending { "asc" } else { "desc" },
            encode(&text)
        );
        let found = workers[number % 2].api.list(&path).await;
        let ids: Vec<_> = expected.iter().skip((page - 1) * size).take(size).map(|it| it.id.as_str()).collect();
        assert_eq!((found.total, found.ids()), (expected.len(), ids), "{text} {path}");
        assert_eq!(workers[number % 2].api.list(&path).await, found, "asked again: {path}");
        answered += usize::from(!found.rows.is_empty());
    }
    answered
}
