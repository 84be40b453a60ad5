//! Stores that this machine could not fill, made of copies of segments.
//!
//! A copy has its own name, times, catalogue entry and cache keys, and shares the stored bytes. A stand-in for S3 serves
//! those from memory, after a delay. What is copied is the largest id filter, with the full segments that it covers.

use std::{
    collections::HashMap,
    sync::Arc,
    time::{Duration, Instant},
};

use auditorium_split::{Number, SegmentMetadata};
use auditorium_tests::{Message, Rig, servers::LOOPBACK, workload};
use axum::{
    Router,
    extract::State,
    http::{HeaderMap, StatusCode, Uri},
    response::IntoResponse,
};
use futures::TryStreamExt;
use mongodb::bson::{Binary, Document, doc, spec::BinarySubtype};
use tokio::{net::TcpListener, sync::Mutex, time::sleep};

use crate::{
    archive_queries::{READER, cold_millis, order_number},
    drain::until_filtered,
    report::{at_most, progress, table},
    screens::word,
    stores,
    timing::Timings,
};

const DELAY: Duration = Duration::from_millis(20);
/// A smaller store is first copied up to this size, so that the worker makes a large id filter.
const FILTERED: usize = 15_000_000;
const QUERIED: usize = 1_200_000_000;
const LARGEST: usize = 10_000_000_000;
const IDLE: Duration = Duration::from_secs(30);
const INGESTED: usize = 50_000;
const PLACE: &str = "S3/copies";
/// Ends the name of the segment whose bytes a copy has.
const COPY: char = '.';

/// What the stand-in serves, and how slowly.
#[derive(Default)]
struct Served {
    objects: HashMap<String, Vec<u8>>,
    delay: Duration,
}

type Shared = Arc<Mutex<Served>>;

async fn serve(State(served): State<Shared>, uri: Uri, headers: HeaderMap) -> impl IntoResponse {
    let delay = served.lock().await.delay;
    sleep(delay).await;
    let (segment, part) = uri.path().trim_start_matches("/copies/").rsplit_once('/').unwrap();
    let (first, last) = headers["range"].to_str().unwrap().trim_start_matches("bytes=").split_once('-').unwrap();
    let object = &served.lock().await.objects[&format!("{}/{part}", segment.split(COPY).next().unwrap())];
    let range = [("content-range", format!("bytes {first}-{last}/{}", object.len()))];
    (StatusCode::PARTIAL_CONTENT, range, object[first.parse::<usize>().unwrap()..=last.parse().unwrap()].to_vec())
}

struct Store {
    rig: Rig,
    served: Shared,
}

impl Store {
    /// Moves every segment that is in the database to the stand-in. Returns all entries, with their metadata.
    async fn take_over(&self) -> Vec<(Document, SegmentMetadata)> {
        let [catalogue, pages] =
            ["segments", "segment_pages"].map(|name| self.rig.database.collection::<Document>(name));
        let (mut found, mut all) = (catalogue.find(doc! {"segment": {"$exists": true}}).await.unwrap(), Vec::new());
        while let Some(entry) = found.try_next().await.unwrap() {
            let mut metadata = SegmentMetadata::from_bytes(entry.get_binary_generic("segment").unwrap()).unwrap();
            for object in (0..metadata.parts).map(|part| metadata.object(part)).filter(|_| metadata.place != PLACE) {
                let mut content = Vec::new();
                for page in 0.. {
                    let Some(page) = pages.find_one(doc! {"_id": format!("{object}/{page}")}).await.unwrap() else {
                        break;
                    };
                    content.extend_from_slice(page.get_binary_generic("d").unwrap());
                }
                content.shrink_to_fit();
                self.served.lock().await.objects.insert(object, content);
            }
            if std::mem::replace(&mut metadata.place, PLACE.into()) != PLACE {
                let update = doc! {"$set": {"segment": stored(&metadata)}};
                catalogue.update_one(doc! {"_id": entry.get("_id")}, update).await.unwrap();
            }
            all.push((entry, metadata));
        }
        all
    }

    /// Adds copies of `originals`, each earlier than all before it, until there are about `size` messages.
    async fn grow(&self, originals: &[(Document, SegmentMetadata)], size: usize) {
        let (all, manifests) = (self.take_over().await, self.rig.database.collection::<Document>("index_manifest"));
        let rows = |entries: &[(_, SegmentMetadata)]| entries.iter().map(|(_, it)| it.rows).sum::<usize>();
        let ([earliest, _], [first, last]) = (span(&all), span(originals));
        let mut number = manifests.find_one(doc! {}).await.unwrap().unwrap().get_i64("sealed").unwrap();
        for copy in 0..size.saturating_sub(rows(&all)).div_ceil(rows(originals)) as i64 {
            let (suffix, earlier_by) = (format!("{COPY}{number}"), last - earliest + copy * (last - first));
            let copied = |it: &SegmentMetadata| it.copy(format!("{}{suffix}", it.name), earlier_by);
            let ids: HashMap<_, _> = originals.iter().map(|(_, it)| (it.id(), copied(it).id())).collect();
            let mut entries = Vec::new();
            for (entry, original) in originals {
                let (mut entry, mut metadata) = (entry.clone(), copied(original));
                metadata.covers.iter_mut().for_each(|id| *id = ids.get(id).copied().unwrap_or(0));
                number += 1;
                entry
                    .extend(doc! {"_id": number, "name": &metadata.name, "replaces": [], "segment": stored(&metadata)});
                entries.push(entry);
            }
            self.rig.database.collection("segments").insert_many(entries).await.unwrap();
        }
        manifests.update_one(doc! {}, doc! {"$set": {"sealed": number, "segments_version": number}}).await.unwrap();
    }

    /// A row for what a worker costs when it is idle, and when it stores and seals messages from `seed`.
    async fn upkeep(&self, seed: u64) -> String {
        let sent = async || {
            let status = serde_json::to_value(self.rig.mongo.admin(doc! {"serverStatus": 1}).await).unwrap();
            status["network"]["bytesOut"].as_f64().unwrap()
        };
        let mut worker = self.rig.worker(&[]).await;
        sleep(IDLE / 2).await;
        let total = worker.metric("archive_messages", &[]).await;
        let before = (worker.process().cpu(), sent().await);
        sleep(IDLE).await;
        let millicores = 1000.0 * (worker.process().cpu() - before.0).div_duration_f64(IDLE);
        let (kib, idle_peak) =
            ((sent().await - before.1) / 1024.0 / IDLE.as_secs_f64(), worker.process().peak_memory_mib());

        let cpu = || worker.process().cpu() + self.rig.mongo.process().cpu();
        let before = cpu();
        self.rig.queue.publish(workload(INGESTED, seed)).await;
        worker.wait_for_metric("messages_sealed_total", &[], INGESTED).await;
        let micros = (cpu() - before).as_secs_f64() * 1e6 / INGESTED as f64;
        self.rig.sealed().await;
        worker.stop().await;
        format!("{total} | {millicores:.1} | {kib:.1} | {idle_peak} | {micros:.0}")
    }
}

fn stored(metadata: &SegmentMetadata) -> Binary {
    Binary { subtype: BinarySubtype::Generic, bytes: metadata.to_bytes().unwrap() }
}

/// The first and last time of sending.
fn span(entries: &[(Document, SegmentMetadata)]) -> [i64; 2] {
    let ranges = entries.iter().map(|(_, it)| it.range(Number::TimeSent));
    ranges.reduce(|all, it| [all[0].min(it[0]), all[1].max(it[1])]).unwrap()
}

/// `unique` are in one segment, which is not copied. The words of `copied` are in every copy.
async fn measure(rig: &Rig, unique: &[Message], copied: &[Message]) {
    let each = |messages: &[Message], path: &dyn Fn(&Message) -> String| Vec::from_iter(messages[..4].iter().map(path));
    let of_id = |it: &Message| format!("/messages/search/{}", it.header("MessageId"));
    let (now, page) = (jiff::Timestamp::now(), |more: &str| format!("/messages2/?page_size=50&direction=desc&{more}"));
    let last_day = format!("from={}&to={now}", now - Duration::from_hours(24));
    let sorted = |sorts: [&str; 2]| sorts.map(|sort| page(&format!("sort={sort}"))).to_vec();
    let counts = |it: &Message| format!("/endpoints/{}/audit-count", it.header("ProcessingEndpoint"));
    // Each with the seconds that it may take in a new pod.
    let requests = [
        ("Id search", 2.0, each(unique, &of_id)),
        ("Absent id", 2.0, each(&workload(4, 7).collect::<Vec<_>>(), &of_id)),
        ("Conversation", 2.0, each(unique, &|it| format!("/conversations/{}", it.header("ConversationId")))),
        ("Order number", 2.0, each(unique, &|it| page(&format!("q={}", order_number(it))))),
        ("First page", 2.0, sorted(["time_sent", "processed_at"])),
        ("First page by type or status", 2.0, sorted(["message_type", "status"])),
        ("Audit counts", 2.0, each(copied, &counts)),
        ("Word, last day", 3.0, each(copied, &|it| page(&format!("q={}&{last_day}", word(it))))[..2].into()),
        ("Word", 15.0, each(&copied[4..], &|it| page(&format!("q={}", word(it))))[..2].into()),
    ];
    let (mut running, mut rows, mut seconds) = (rig.worker(&READER).await, Vec::new(), Vec::new());
    for (name, most, paths) in requests {
        let cold = cold_millis(rig, &paths[0]).await;
        let before = running.metric("index_read_bytes_total", &[]).await;
        let millis = Timings::of(&running.api, &paths[1..]).await.millis(50);
        let read = (running.metric("index_read_bytes_total", &[]).await - before) / 1024.0 / (paths.len() - 1) as f64;
        rows.push(format!("{name} | {cold:.0} | {millis:.0} | {read:.0}"));
        seconds.push((name, cold / 1000.0, most));
    }
    let title = format!("{QUERIED} messages, with {DELAY:?} added to each read of a segment");
    table(&title, "Request | In a new pod, ms | In one that runs | KiB read there", rows);
    seconds.into_iter().for_each(|(name, taken, most)| at_most(&format!("{name}, seconds in a new pod"), taken, most));
    at_most("Peak worker MiB", running.process().peak_memory_mib() as f64, 256.0);
    let (began, refusal) = (Instant::now(), running.api.get(&page("q=*1234*")).await.status());
    println!("- An infix wildcard gets {refusal} after {:.0?}.", began.elapsed());
    running.stop().await;
}

pub async fn larger_stores(original: &stores::Store) {
    let (rig, copied) = (original.copy().await, &original.samples);
    let (listener, served) = (TcpListener::bind((LOOPBACK, 0)).await.unwrap(), Shared::default());
    let account = format!("ServiceUrl=http://{};AccessKeyId=any;SecretAccessKey=any", listener.local_addr().unwrap());
    tokio::spawn(axum::serve(listener, Router::new().fallback(serve).with_state(served.clone())).into_future());
    let store = Store { rig: rig.with(&[("Archive_ConnectionString", &account)]), served };
    progress("moving the segments to the stand-in");
    let all = store.take_over().await;
    let most_rows = all.iter().map(|(_, it)| it.rows).max().unwrap();
    let is_full = |it: &SegmentMetadata| 2 * it.rows > most_rows;
    store.grow(&Vec::from_iter(all.into_iter().filter(|(_, it)| is_full(it))), FILTERED).await;
    let mut worker = store.rig.worker(&[]).await;
    until_filtered(&worker).await;
    worker.stop().await;
    let all = store.take_over().await;
    store.served.lock().await.delay = DELAY;
    let filter = all.iter().map(|(_, it)| it).max_by_key(|it| it.covers.len()).unwrap();
    let is_wanted = |it: &SegmentMetadata| it == filter || (filter.covers.contains(&it.id()) && is_full(it));
    let originals = Vec::from_iter(all.iter().filter(|(_, it)| is_wanted(it)).cloned());

    // With another retention, they are merged with no others.
    let (unique, mut worker) =
        (workload(50, 99).collect::<Vec<_>>(), store.rig.worker(&[("AuditRetentionPeriod", "20d")]).await);
    store.rig.queue.publish(&unique).await;
    worker.wait_for_metric("messages_sealed_total", &[], unique.len()).await;
    store.rig.sealed().await;
    worker.stop().await;
    let mut upkeep = vec![store.upkeep(100).await];

    progress(format_args!("copying a filter with its {} segments", originals.len() - 1));
    store.grow(&originals, QUERIED).await;
    measure(&store.rig, &unique, copied).await;
    upkeep.push(store.upkeep(101).await);
    store.grow(&originals, LARGEST).await;
    upkeep.push(store.upkeep(102).await);
    let columns = "Messages | Idle millicores | KiB a second from the database | Peak MiB | µs to store and seal one";
    table("What a worker costs as the store grows", columns, upkeep);
}
