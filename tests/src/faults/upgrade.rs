//! From the first release to this one and back, and then to format 2, while messages flow.

use std::{cell::Cell, time::Duration};

use mongodb::bson::{Document, doc};
use tokio::time::sleep;

use super::{Checker, Modes, Traffic, indexed};
use crate::{
    Rig, Worker, until,
    worker::{PROGRAM, SEAL_SOON},
};

const PER_SECOND: u64 = 300;
/// Longer than it takes to seal a message, or to raise the format.
const WHILE: Duration = Duration::from_secs(20);
const KILLS: usize = 10;

struct Upgrade {
    rig: Rig,
    traffic: Traffic,
    confirmed: Cell<u64>,
}

/// `first_release` is the path of its `audit-worker`. Panics if a message is lost, doubled or changed. Returns their count.
pub async fn upgrade(first_release: &str) -> u64 {
    let run = Upgrade { rig: Rig::with_own_database().await, traffic: Traffic::new(1), confirmed: 0.into() };
    let (rig, old, raising) = (&run.rig, [(PROGRAM, first_release)], [("StorageFormat", "2"), SEAL_SOON]);
    let mut workers = [rig.worker(&old).await, rig.worker(&old).await];

    println!("a rolling upgrade, and a rollback");
    run.with_traffic(async {
        for settings in [&[SEAL_SOON], &old] {
            for worker in &mut workers {
                sleep(WHILE / 2).await;
                std::mem::replace(worker, rig.worker(settings).await).stop().await;
            }
            sleep(WHILE).await;
        }
    })
    .await;
    run.check(&workers, 1).await;

    println!("StorageFormat=2 beside a worker of the first release");
    std::mem::replace(&mut workers[0], rig.worker(&raising).await).stop().await;
    run.with_traffic(sleep(WHILE)).await;
    run.check(&workers, 1).await;

    println!("the conversion, under kills");
    std::mem::replace(&mut workers[1], rig.worker(&raising).await).stop().await;
    run.with_traffic(async {
        for kill in 0..KILLS {
            let worker = &mut workers[kill % 2];
            until("sealing", async || worker.metric("stage_busy_seconds_total", &["archive"]).await > 0.0).await;
            worker.kill().await;
            *worker = rig.worker(&raising).await;
        }
    })
    .await;
    rig.sealed().await;
    run.publish((0..run.confirmed.get()).step_by(7)).await;
    run.check(&workers, 2).await;

    let mut refused = rig.spawn(&[], &old);
    assert!(!refused.exit().await.success() && refused.log().contains("format 2"));
    run.confirmed.get()
}

impl Upgrade {
    async fn publish(&self, numbers: impl Iterator<Item = u64>) {
        self.rig.queue.publish(numbers.map(|number| self.traffic.message(number)).collect::<Vec<_>>()).await;
    }

    async fn with_traffic(&self, work: impl Future<Output = ()>) {
        let is_done = Cell::new(false);
        let publishing = async {
            while !is_done.get() {
                let (first, count) = (self.confirmed.get(), PER_SECOND / 5);
                tokio::join!(self.publish(first..first + count), sleep(Duration::from_millis(200)));
                self.confirmed.set(first + count);
            }
        };
        let working = async {
            work.await;
            is_done.set(true);
        };
        tokio::join!(publishing, working);
    }

    /// It asks the last of the workers.
    async fn check(&self, workers: &[Worker; 2], format: i32) {
        self.rig.drained(&workers.each_ref()).await;
        indexed(&self.rig.database).await;
        let stored = self.rig.database.collection::<Document>("meta").find_one(doc! {"_id": "format"}).await.unwrap();
        assert_eq!(stored.unwrap().get_i32("version").unwrap(), format);
        let modes = Modes { bodies: "Database", engine: "Worker" };
        let findings = Checker { api: &workers[1].api, traffic: self.traffic, modes }.check(self.confirmed.get()).await;
        assert!(findings.is_empty(), "{} findings, the first being {:#?}", findings.len(), findings[0]);
    }
}
