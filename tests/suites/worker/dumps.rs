//! What an earlier release stored opens whole.

use std::{
    collections::BTreeMap,
    fs,
    path::{Path, PathBuf},
};

use auditorium_tests::{
    Api, Azurite, Message, Rig,
    messages::samples,
    process::test_file,
    worker::{ALLOW_ERASURE, QUICK_TAKEOVER, SEAL_SOON},
};
use base64::prelude::*;
use mongodb::bson::{Document, doc};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use sha2::{Digest, Sha256};

/// What goes with an archive.
#[derive(Serialize, Deserialize)]
struct Companion {
    engine: String,
    /// Each blob's content, in Base64.
    blobs: BTreeMap<String, String>,
    /// What the release that wrote it answered to each path.
    answers: BTreeMap<String, Value>,
}

fn folder(format: i32) -> PathBuf {
    test_file(&format!("data/compatibility/format-{format}"))
}

#[tokio::test]
async fn every_format_so_far_opens_whole_and_takes_more() {
    let rig = Rig::new().await;
    assert!(rig.spawn(&["--setup"], &[]).exit().await.success());
    let format = rig.database.collection::<Document>("meta").find_one(doc! {"_id": "format"}).await.unwrap();
    let newest = format.unwrap().get_i32("version").unwrap();
    // Each dump with the first format that has it. The segments of `worker` in format 2 have no summaries.
    let dumps =
        [("worker", "Worker", 1), ("database", "Database", 1), ("summaries", "Worker", 2), ("revised", "Worker", 2)];
    for (name, engine, since) in dumps {
        let archive = |format| folder(format).join(name).with_extension("archive");
        // A dump that exists is never written again.
        if std::env::var_os("AUDITORIUM_GENERATE").is_some() && !archive(newest).exists() {
            fs::create_dir_all(folder(newest)).unwrap();
            write(&archive(newest), engine, name == "revised").await;
        }
        for format in since..=newest {
            opens_whole(&archive(format)).await;
        }
    }
}

async fn opens_whole(archive: &Path) {
    let companion = fs::read(archive.with_extension("json")).expect("a new format needs a dump: see docs/storage.md");
    let Companion { engine, blobs, answers } = serde_json::from_slice(&companion).unwrap();
    let rig = Rig::new().await.with_blobs().await.with(&[("SearchEngine", &engine)]);
    rig.restore(archive).await;
    // The bodies come back before a worker runs, which at once seals what has grown old in the dump.
    assert!(rig.spawn(&["--setup"], &[]).exit().await.success());
    for (name, content) in blobs {
        Azurite::shared().await.put(&rig.queue.name, &name, BASE64_STANDARD.decode(content).unwrap()).await;
    }
    let worker = rig.worker(&[]).await;
    worker.api.all_erased().await;
    for (path, then) in answers {
        let now = answer(&worker.api, &path).await;
        assert!(holds(&now, &then), "{path} of {} was {then}\nand is {now}", archive.display());
    }

    let before = worker.api.total().await;
    // All but the last are stored, or have been erased.
    rig.queue.publish(["Database-0", "Database-1", "Blob-0", "Blob-1", "new"].map(Message::good)).await;
    rig.drained(&[&worker]).await;
    worker.wait_for_metric("duplicate_messages_total", &[], 2).await;
    worker.api.wait_for(before + 1).await;
    assert_eq!(worker.metric("trouble", &["Incomplete"]).await, 0.0);
}

/// A later release may add members.
fn holds(now: &Value, then: &Value) -> bool {
    match (now, then) {
        (Value::Object(now), Value::Object(then)) => {
            then.iter().all(|(name, then)| now.get(name).is_some_and(|now| holds(now, then)))
        }
        (Value::Array(now), Value::Array(then)) => {
            now.len() == then.len() && now.iter().zip(then).all(|(now, then)| holds(now, then))
        }
        _ => now == then,
    }
}

async fn answer(api: &Api, path: &str) -> Value {
    let response = api.get(path).await;
    assert_eq!(response.status(), 200, "{path}");
    if path.ends_with("/body") {
        return json!({"sha256": BASE64_STANDARD.encode(Sha256::digest(response.bytes().await.unwrap()))});
    }
    response.json().await.unwrap()
}

/// Applies a retention, erases one message, and leaves the erasure of another unfinished. Returns the path of the first.
async fn revise(rig: &Rig) -> String {
    let mut worker = rig.worker(&[ALLOW_ERASURE, ("AuditRetentionPeriod", "36000d")]).await;
    let (status, answer) = worker.api.post("/retention/apply", json!({"expected": 0})).await;
    assert_eq!(status, 200, "{answer}");
    worker.api.retention_applied().await;
    let path = worker.api.erase("id:Blob-1", 1).await;
    worker.api.erased(&path).await;
    worker.stop().await;
    let mut reader = rig.worker(&[ALLOW_ERASURE, ("IngestAuditMessages", "false")]).await;
    let unfinished = reader.api.erase("id:Database-1", 1).await;
    assert_eq!(reader.api.json(&unfinished).await["state"], "running");
    reader.stop().await;
    path
}

async fn write(archive: &Path, engine: &str, is_revised: bool) {
    let lasting = [("SearchEngine", engine), ("AuditRetentionPeriod", "36500d"), ("ValidateConfig", "false")];
    let rig = Rig::new().await.with_blobs().await.with(&lasting);
    let in_chunks = Message::good("chunked").without("ProcessingEndpoint").with_body("0123456".repeat(200_000));
    rig.queue.publish(samples().iter().map(Message::from_json).chain([in_chunks])).await;
    for bodies in ["Database", "Blob"] {
        let mut worker = rig.worker(&[("Database_BodyStorageType", bodies)]).await;
        rig.queue
            .publish(Message::many(bodies, 2).into_iter().map(|it| it.with_body(format!("{bodies} marigold"))))
            .await;
        rig.drained(&[&worker]).await;
        worker.stop().await;
    }

    if engine == "Worker" {
        // Some messages are sealed, and one is still young.
        let mut worker = rig.worker(&[SEAL_SOON]).await;
        rig.sealed().await;
        rig.queue.publish([Message::good("young").with_body("marigold")]).await;
        rig.drained(&[&worker]).await;
        worker.stop().await;
    }

    let erasure = if is_revised { Some(revise(&rig).await) } else { None };

    let reader = rig.worker(&[("IngestAuditMessages", "false")]).await;
    let mut paths = [
        "/messages?include_system_messages=true&sort=processed_at",
        "/messages/search/marigold",
        "/messages/search/%22Blob%20marigold%22?sort=message_id",
        "/endpoints/Packing/messages/search/CratePacked?sort=critical_time",
        "/conversations/5f0c7d52-1f6e-4c0a-9a55-0d3b6f1e2a47",
        "/sagas/d01cdda1-d4e9-46ac-b253-e8ff1a105253",
        "/failed-imports",
    ]
    .map(String::from)
    .to_vec();
    paths.extend(erasure);
    if engine == "Worker" {
        let by_host = "/query/histogram?q=marigold&by=host&duration=critical_time&interval=1d";
        paths.extend(["/query/facets?field=type", "/query?q=endpoint:Pack*+size:%3C20", by_host].map(String::from));
    }
    paths.extend(reader.api.all().await.rows.iter().filter_map(|row| Some(row["body_url"].as_str()?.to_owned())));
    for failed in reader.api.json("/failed-imports").await.as_array().unwrap() {
        paths.extend(["", "/body"].map(|part| format!("/failed-imports/{}{part}", failed["id"].as_str().unwrap())));
    }

    let (azurite, container) = (Azurite::shared().await, &rig.queue.name);
    let mut companion = Companion { engine: engine.into(), blobs: BTreeMap::new(), answers: BTreeMap::new() };
    for path in paths {
        companion.answers.insert(path.clone(), answer(&reader.api, &path).await);
    }
    for name in azurite.blobs(container).await {
        companion.blobs.insert(name.clone(), BASE64_STANDARD.encode(azurite.get(container, &name).await));
    }
    fs::write(archive.with_extension("json"), serde_json::to_vec(&companion).unwrap()).unwrap();
    rig.dump(archive).await;
}

/// As when a whole database is dumped at once, in no order.
#[tokio::test]
async fn a_manifest_that_is_older_than_the_catalogue_counts_as_lost() {
    let (rig, messages) = (Rig::new().await, Message::many("m", 5));
    let (mut worker, manifests) =
        (rig.worker(&[SEAL_SOON, QUICK_TAKEOVER]).await, rig.database.collection("index_manifest"));
    rig.queue.publish(&messages).await;
    worker.api.wait_for(messages.len()).await;
    let old: Document = manifests.find_one(doc! {}).await.unwrap().unwrap();
    rig.sealed().await;
    worker.stop().await;
    manifests.replace_one(doc! {}, old).await.unwrap();

    let worker = rig.worker(&[]).await;
    worker.wait_for_metric("trouble", &["Search", "Incomplete"], 1).await;
    assert_eq!(worker.api.all().await.rows.len(), messages.len());
}
