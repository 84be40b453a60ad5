//! The two stores of segments that several parts measure. One is ten times as large as the other.

use std::{fs, path::Path, sync::Arc};

use auditorium_tests::{Message, Mongo, Rabbit, Rig, servers::LOOPBACK, worker::SEAL_SOON, workload};
use mongodb::bson::doc;

use crate::{
    archive_queries::{self, QUERIES},
    baseline::{Baseline, ClickHouse},
    drain, erasure,
    report::progress,
    sealing,
    variations::{time_of, variations},
};

/// How many times as large the larger one is.
pub const GROWTH: usize = 10;

pub struct Store {
    pub rig: Rig,
    /// A spread of its messages.
    pub samples: Vec<Message>,
}

pub struct Stores {
    pub small: Store,
    /// It has the messages of the small one, and earlier ones. Its samples are of those.
    pub large: Store,
}

impl Stores {
    /// Those that `folder` holds. If it has none, they are made, with `count` messages in the small one.
    pub async fn open(folder: &Path, count: usize) -> Self {
        fs::create_dir_all(folder).unwrap();
        let mongo = Mongo::start_in(folder.into(), LOOPBACK, Mongo::VERSION, &["--wiredTigerCacheSizeGB", "2"]).await;
        let (mongo, file) = (Arc::new(mongo), folder.join("samples.json"));
        let (small, large) = (rig("small", &mongo).await, rig("large", &mongo).await);
        if !file.exists() {
            fs::write(&file, serde_json::to_vec(&make(&small, &large, count).await).unwrap()).unwrap();
        }
        let [of_small, of_large] = serde_json::from_slice(&fs::read(file).unwrap()).unwrap();
        Self { small: Store { rig: small, samples: of_small }, large: Store { rig: large, samples: of_large } }
    }
}

impl Store {
    /// A database with the same messages, for a part that spoils it.
    pub async fn copy(&self) -> Rig {
        let target = rig("copy", &self.rig.mongo).await;
        copy(&self.rig, &target).await;
        target
    }
}

async fn rig(name: &str, mongo: &Arc<Mongo>) -> Rig {
    Rig::with_name(name, Rabbit::shared().await, mongo.clone()).await.with(&[drain::TARGET_RATE, SEAL_SOON])
}

/// Reports what that costs, beside ClickHouse. Gives the samples of each store.
async fn make(small: &Rig, large: &Rig, count: usize) -> [Vec<Message>; 2] {
    let (clickhouse, prototype) = (ClickHouse::measure(count), Baseline::measure("prototype", 20_000));
    let (more, mut first, mut added) = ((GROWTH - 1) * count, Vec::new(), Vec::new());
    set_up(small).await;
    drain::fill_with(small, sampled(workload(count, 1), count, &mut first)).await;
    sealing::drain_and_seal(small, count, &clickhouse, &prototype).await;
    archive_queries::beside_clickhouse(small, &first, &clickhouse).await;

    copy(small, large).await;
    let earlier = erasure::marked(variations(more, time_of(&first[0], "TimeSent")), more);
    sealing::grow(large, sampled(earlier, more, &mut added), count).await;
    [first, added]
}

async fn set_up(rig: &Rig) {
    rig.database.drop().await.unwrap();
    assert!(rig.spawn(&["--setup"], &[]).exit().await.success());
}

async fn copy(source: &Rig, target: &Rig) {
    progress("copying a store");
    set_up(target).await;
    for name in source.database.list_collection_names().await.unwrap() {
        let into = doc! {"into": {"db": target.database.name(), "coll": &name}, "whenMatched": "replace"};
        source.database.collection::<()>(&name).aggregate([doc! {"$merge": into}]).await.unwrap();
    }
}

/// Passes the `count` messages on, and keeps a spread of them.
fn sampled(
    messages: impl Iterator<Item = Message>,
    count: usize,
    kept: &mut Vec<Message>,
) -> impl Iterator<Item = Message> {
    // The remainder, so that no two are variations of one message.
    let step = count / QUERIES + 97;
    messages.enumerate().map(move |(number, message)| {
        kept.extend(number.is_multiple_of(step).then(|| message.clone()));
        message
    })
}
