//! Stores that this machine could not fill, made of copies of segments.
//!
//! A copy has its own name, times, catalogue entry and cache keys, and shares the stored bytes. A stand-in for S3 serves
//! those from memory, after a delay. The worker itself makes the id filters for 20 million, and those are copied too.

use std::{collections::HashMap, sync::Arc, time::Duration};

use auditorium_split::{Number, SegmentMetadata};
use auditorium_tests::{Message, Rig, Worker, servers::LOOPBACK, workload};
use axum::{
    Router,
    extract::State,
    http::{HeaderMap, StatusCode, Uri},
};
use futures::TryStreamExt;
use mongodb::bson::{Binary, Document, doc, spec::BinarySubtype};
use tokio::{net::TcpListener, sync::Mutex, time::sleep};

use crate::{
    report::{at_most, progress, table},
    screens::word,
    timing::Timings,
};

const DELAY: Duration = Duration::from_millis(20);
const SIZES: [usize; 2] = [20_000_000, 1_200_000_000];
const PLACE: &str = "S3/copies";
/// Ends the name of the segment whose bytes a copy has.
const COPY: char = '.';
const READER: [(&str, &str); 2] = [("IngestAuditMessages", "false"), ("Api_QueryTimeout", "10m")];

/// The objects that are in the database, by name.
type Objects = Arc<Mutex<HashMap<String, Vec<u8>>>>;

async fn serve(State(objects): State<Objects>, uri: Uri, headers: HeaderMap) -> (StatusCode, Vec<u8>) {
    sleep(DELAY).await;
    let (segment, part) = uri.path().trim_start_matches("/copies/").rsplit_once('/').unwrap();
    let (first, last) = headers["range"].to_str().unwrap().trim_start_matches("bytes=").split_once('-').unwrap();
    let object = &objects.lock().await[&format!("{}/{part}", segment.split(COPY).next().unwrap())];
    (StatusCode::PARTIAL_CONTENT, object[first.parse().unwrap()..=last.parse().unwrap()].into())
}

struct Store {
    rig: Rig,
    objects: Objects,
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
                self.objects.lock().await.insert(object, content);
            }
            metadata.place = PLACE.into();
            let update = doc! {"$set": {"segment": stored(&metadata)}};
            catalogue.update_one(doc! {"_id": entry.get("_id")}, update).await.unwrap();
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

    /// Lets a worker make the filters that are due.
    async fn settle(&self) {
        let (mut worker, mut busy) = (self.rig.worker(&[]).await, -1.0);
        loop {
            sleep(Duration::from_secs(12)).await;
            let before = std::mem::replace(&mut busy, worker.metric("stage_busy_seconds_total", &["archive"]).await);
            if before == busy {
                return worker.stop().await;
            }
        }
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

/// Of one kind of request: the time in a new pod, and the time and the KiB read in one that runs.
type Measured = (&'static str, [f64; 3]);

/// `unique` are in one segment, which is not copied. The words of `copied` are in every copy.
async fn measure(rig: &Rig, unique: &[Message], copied: &[Message]) -> (Vec<Measured>, Worker) {
    let each = |messages: &[Message], path: &dyn Fn(&Message) -> String| Vec::from_iter(messages[..4].iter().map(path));
    let of_id = |it: &Message| format!("/messages/search/{}", it.header("MessageId"));
    let (now, page) = (jiff::Timestamp::now(), |more: &str| format!("/messages2/?page_size=50&direction=desc&{more}"));
    let last_day = format!("from={}&to={now}", now - Duration::from_hours(24));
    let sorted = |sorts: [&str; 2]| sorts.map(|sort| page(&format!("sort={sort}"))).to_vec();
    let requests = [
        ("Id search", each(unique, &of_id)),
        ("Absent id", each(&workload(4, 7).collect::<Vec<_>>(), &of_id)),
        ("Conversation", each(unique, &|it| format!("/conversations/{}", it.header("ConversationId")))),
        ("First page", sorted(["time_sent", "processed_at"])),
        ("First page by type or status", sorted(["message_type", "status"])),
        ("Audit counts", each(copied, &|it| format!("/endpoints/{}/audit-count", it.header("ProcessingEndpoint")))),
        ("Word, last day", each(copied, &|it| page(&format!("q={}&{last_day}", word(it))))[..2].into()),
        ("Word", each(&copied[4..], &|it| page(&format!("q={}", word(it))))[..2].into()),
    ];
    let (running, mut measured) = (rig.worker(&READER).await, Vec::new());
    for (name, paths) in requests {
        let mut new = rig.worker(&READER).await;
        let cold = Timings::of(&new.api, &paths[..1]).await.millis(50);
        new.stop().await;
        let before = running.metric("index_read_bytes_total", &[]).await;
        let millis = Timings::of(&running.api, &paths[1..]).await.millis(50);
        let read = (running.metric("index_read_bytes_total", &[]).await - before) / 1024.0 / (paths.len() - 1) as f64;
        measured.push((name, [cold, millis, read]));
    }
    (measured, running)
}

pub async fn larger_stores(rig: Rig, copied: &[Message]) {
    let (listener, objects) = (TcpListener::bind((LOOPBACK, 0)).await.unwrap(), Objects::default());
    let account = format!("ServiceUrl=http://{};AccessKeyId=any;SecretAccessKey=any", listener.local_addr().unwrap());
    tokio::spawn(axum::serve(listener, Router::new().fallback(serve).with_state(objects.clone())).into_future());
    let store = Store { rig: rig.with(&[("Archive_ConnectionString", &account)]), objects };
    store.settle().await;
    let originals = store.take_over().await;

    // With another retention, they are merged with no others.
    let (unique, mut worker) =
        (workload(50, 99).collect::<Vec<_>>(), store.rig.worker(&[("AuditRetentionPeriod", "20d")]).await);
    store.rig.queue.publish(&unique).await;
    worker.wait_for_metric("messages_sealed_total", &[], unique.len()).await;
    store.rig.sealed().await;
    worker.stop().await;
    store.take_over().await;
    let mut runs = vec![measure(&store.rig, &unique, copied).await.0];

    progress("copying segments up to 20 million");
    store.grow(&originals, SIZES[0]).await;
    store.settle().await;
    let all = store.take_over().await;
    runs.push(measure(&store.rig, &unique, copied).await.0);

    progress("copying segments up to 1.2 billion");
    let is_copy = |it: &SegmentMetadata| it.rows > unique.len();
    let largest = all.iter().map(|(_, it)| it).max_by_key(|it| it.covers.len()).unwrap();
    let is_wanted = |it: &SegmentMetadata| it == largest || (largest.covers.contains(&it.id()) && is_copy(it));
    store.grow(&Vec::from_iter(all.iter().filter(|(_, it)| is_wanted(it)).cloned()), SIZES[1]).await;
    let (measured, worker) = measure(&store.rig, &unique, copied).await;
    runs.push(measured);

    let cells = |kind: usize| {
        runs.iter().map(move |run| run[kind].1).map(|[cold, warm, kib]| format!("{cold:.0}, {warm:.0}, {kib:.0}"))
    };
    let rows = runs[0]
        .iter()
        .enumerate()
        .map(|(kind, (name, _))| format!("{name} | {}", Vec::from_iter(cells(kind)).join(" | ")));
    let title = format!("With {DELAY:?} for each read: ms in a new pod, ms in one that runs, and KiB read there");
    table(&title, "Request | As stored | 20 million | 1.2 billion", rows);
    for ((name, small), ((_, large), (_, huge))) in runs[0].iter().zip(runs[1].iter().zip(&runs[2])) {
        let (growth, seconds) = match *name {
            "Word" => (4.0, 15.0),
            "Word, last day" => (4.0, 3.0),
            "First page by type or status" => (4.0, 2.0),
            _ => (2.0, 2.0),
        };
        at_most(&format!("{name}: time at 20 million, over that as stored"), large[1] / small[1], growth);
        at_most(&format!("{name}: seconds at 1.2 billion, in a new pod"), huge[0] / 1000.0, seconds);
    }
    at_most("Peak worker MiB at 1.2 billion", worker.process().peak_memory_mib() as f64, 256.0);
}
