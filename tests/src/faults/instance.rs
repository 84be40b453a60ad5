//! One audit instance under test: its workers, its traffic, and what happens to them.

use std::{cell::Cell, time::Duration};

use mongodb::{Database, bson::doc};
use rustix::process::Signal;
use tokio::{
    sync::Mutex,
    time::{Instant, sleep, sleep_until, timeout},
};

use super::{
    Checker, Finding, Kind, Load, Modes, Traffic, erasing,
    fault::{WORKERS, WorkerFault},
    site::Site,
};
use crate::{AnyRig, Message, Worker, process::installed, unique, until};

const STALL: Duration = Duration::from_secs(16);
/// A worker that takes this long to store again has its metrics printed, as they say which stage it waits for.
const SLOW_RECOVERY: Duration = Duration::from_secs(20);
const BURST: Duration = Duration::from_millis(200);

pub struct Instance {
    pub modes: Modes,
    pub workers: Vec<Mutex<Worker>>,
    /// The broker has confirmed every message below this number.
    pub confirmed: Cell<u64>,
    rig: AnyRig,
    traffic: Traffic,
    /// For messages that expire at once, which the checker must never see.
    brief_queue: String,
}

impl Instance {
    pub async fn start(site: &Site, Load { transport, modes, .. }: Load, seed: u64) -> Self {
        let rig = site.rig(transport).await.with(&modes.settings());
        let brief_queue = unique("brief");
        rig.broker.declare(&brief_queue).await;
        let mut workers = Vec::new();
        for worker in [(); WORKERS].map(|()| rig.spawn(&[], &[])) {
            workers.push(Mutex::new(worker.ready().await));
        }
        Self { modes, workers, confirmed: 0.into(), rig, traffic: Traffic::new(seed), brief_queue }
    }

    /// Publishes `per_second`, for as long as `goes_on` says so of the count so far.
    pub async fn publish(&self, per_second: u64, goes_on: impl Fn(u64) -> bool) {
        let mut due = Instant::now();
        while goes_on(self.confirmed.get()) {
            let (first, count) = (self.confirmed.get(), (per_second as f64 * BURST.as_secs_f64()) as u64);
            self.send(first..first + count).await;
            self.confirmed.set(first + count);
            due += BURST;
            sleep_until(due).await;
        }
    }

    /// Returns once the broker has confirmed `count` messages.
    pub async fn has_published(&self, count: u64) {
        while self.confirmed.get() < count {
            sleep(BURST).await;
        }
    }

    /// Erases messages of its own for as long as `goes_on` says, and returns how often.
    pub async fn erase(&self, goes_on: impl Fn() -> bool) -> usize {
        let api = self.workers[0].lock().await.api.clone();
        erasing::erase_again_and_again(&self.rig, &api, || self.modes.has_own_index() && goes_on()).await
    }

    /// The newest, whose first copies may still be in flight, and some of any age.
    pub async fn publish_again(&self) {
        let confirmed = self.confirmed.get();
        let again =
            (confirmed.saturating_sub(300)..confirmed).chain((0..confirmed).step_by(confirmed as usize / 300 + 1));
        // The other kinds are known by their native ids, so under a new one they are new.
        self.send(again.filter(|&number| self.rig.broker.keeps_ids() || Traffic::kind(number) == Kind::Audit)).await;
    }

    async fn send(&self, numbers: impl Iterator<Item = u64>) {
        let messages: Vec<_> = numbers.map(|number| self.traffic.message(number)).collect();
        self.rig.publish(&messages).await;
    }

    pub async fn strike(&self, index: usize, fault: WorkerFault, lasting: Duration) {
        let mut worker = self.workers[index].lock().await;
        match fault {
            WorkerFault::Stall => {
                worker.process().signal(Signal::STOP);
                sleep(STALL).await;
                return worker.process().signal(Signal::CONT);
            }
            WorkerFault::Terminate => worker.stop().await,
            WorkerFault::KillInSetUp => {
                worker.kill().await;
                let mut successor = self.rig.spawn(&["--setup-and-run"], &[]);
                sleep(lasting / 20).await;
                successor.kill().await;
            }
            WorkerFault::KillInMerge | WorkerFault::KillInSealing if self.modes.has_own_index() => {
                let stage = if fault == WorkerFault::KillInMerge { "merge" } else { "archive" };
                let busy = async || worker.metric("stage_busy_seconds_total", &[stage]).await;
                let before = busy().await;
                until(&format!("work in the stage {stage}"), async || busy().await > before).await;
                worker.kill().await;
            }
            WorkerFault::Kill | WorkerFault::KillInMerge | WorkerFault::KillInSealing | WorkerFault::Skew(_) => {
                worker.kill().await
            }
        }
        *worker = match fault {
            WorkerFault::Skew(minutes) => {
                let library = installed("faketime/lib/faketime/libfaketimeMT.so.1").display().to_string();
                let offset = format!("{minutes:+}m");
                self.rig.spawn(&[], &[("LD_PRELOAD", &library), ("FAKETIME", &offset), ("DONT_FAKE_MONOTONIC", "1")])
            }
            _ => self.rig.spawn(&[], &[]),
        };
    }

    /// Early, as a reindexing that ended would repair what the checker is to find.
    pub async fn kill_in_reindex(&self, lasting: Duration) {
        let _killed_when_dropped = self.modes.has_own_index().then(|| self.rig.spawn(&["--reindex"], &[]));
        sleep(lasting / 3).await;
    }

    pub async fn kill_in_expiry(&self, lasting: Duration) {
        self.rig.broker.publish(&self.brief_queue, &Message::many(&unique("brief"), 100)).await;
        let settings = [("AuditRetentionPeriod", "1s"), ("ValidateConfig", "false")];
        let mut worker =
            self.rig.spawn(&[], &[&settings[..], &[("ServiceBus_AuditQueue", &self.brief_queue)]].concat());
        sleep(lasting + Duration::from_secs(2)).await;
        worker.kill().await;
    }

    /// Returns once each worker has stored something more.
    pub async fn resumes(&self) {
        let resumes = async |worker: &Mutex<Worker>| {
            let worker = worker.lock().await;
            let before = worker.metric("messages_stored_total", &[]).await;
            let mut storing = std::pin::pin!(worker.wait_for_metric("messages_stored_total", &[], before as usize + 1));
            while timeout(SLOW_RECOVERY, &mut storing).await.is_err() {
                let (_, metrics) = worker.probe("/metrics").await.unwrap_or_default();
                let is_telling =
                    |line: &&str| ["stage_", "index_", "archive_lag"].iter().any(|it| line.starts_with(it));
                let lines = metrics.lines().filter_map(|line| line.strip_prefix("auditorium_")).filter(is_telling);
                println!("             a worker stores nothing yet: {}", Vec::from_iter(lines).join(", "));
            }
        };
        futures::future::join_all(self.workers.iter().map(resumes)).await;
    }

    /// Waits until all is done, and asks a new worker once the others have gone.
    pub async fn check(mut self, site: &Site) -> Vec<Finding> {
        let workers: Vec<_> = self.workers.iter_mut().map(|worker| &*worker.get_mut()).collect();
        self.rig.drained(&workers).await;
        indexed(&self.rig.database).await;
        if self.modes.has_own_index() {
            workers[0].wait_for_metric("archive_messages", &[], 1).await;
            workers[0].api.all_erased().await;
        }
        self.workers.clear();
        // The checker judges answers, not their speed, and another round may be taking the machine.
        // It makes thousands of searches, and each would read every split and segment again through a small cache.
        let settings = [("IngestAuditMessages", "false"), ("Api_QueryTimeout", "170s"), ("MemoryLimit", "4Gi")];
        let reader = self.rig.through(site.primary_port().await).worker(&settings).await;
        Checker { api: &reader.api, traffic: self.traffic, modes: self.modes }.check(self.confirmed.get()).await
    }
}

/// Waits until no batch is still to be indexed.
pub async fn indexed(database: &Database) {
    let journal = database.collection::<()>("index_journal");
    let pending = async || journal.count_documents(doc! {"s": {"$exists": true}}).await.unwrap();
    until("every batch to be indexed", async || pending().await == 0).await;
}
