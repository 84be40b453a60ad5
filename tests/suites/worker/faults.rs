//! A short round of the faults that `make soak` has many of, and proof that its checker can fail.

use std::collections::BTreeMap;

use auditorium_tests::{
    Rig, Worker,
    brokers::Transport,
    faults::{Checker, Flaw, GROUP_SIZE, Load, Modes, Round, Topology, Traffic, indexed},
    sized, until,
    worker::QUICK_TAKEOVER,
};
use mongodb::bson::doc;

const COUNT: u64 = 120;

/// In `make soak`, it has every transport, body mode and engine.
#[tokio::test(flavor = "multi_thread")]
async fn every_kind_of_fault_loses_nothing_on_a_replica_set() {
    let modes = [
        (Transport::RabbitMq, "Blob", "Worker"),
        (Transport::ServiceBus, "Database", "Worker"),
        (Transport::SqlServer, "Database", "None"),
        (Transport::Postgres, "Database", "Worker"),
        (Transport::Sqs, "Database", "None"),
        (Transport::StorageQueues, "Blob", "Database"),
        (Transport::Learning, "None", "None"),
    ];
    round(Topology::ReplicaSet, sized(&modes[..1], &modes)).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn every_kind_of_fault_loses_nothing_on_a_standalone() {
    round(Topology::Standalone, &[(Transport::RabbitMq, "Database", "Worker")]).await;
}

async fn round(topology: Topology, modes: &[(Transport, &'static str, &'static str)]) {
    let load = |&(transport, bodies, engine)| Load {
        transport,
        modes: Modes { bodies, engine },
        per_second: 15,
        at_least: 1000,
    };
    Round { seed: 1, topology, decks: 1, overlap: 5, loads: modes.iter().map(load).collect() }.run().await;
}

async fn publish(rig: &Rig) -> Traffic {
    let traffic = Traffic::new(1);
    rig.queue.publish((0..COUNT).map(|number| traffic.message(number))).await;
    traffic
}

async fn flaws(worker: &Worker, traffic: Traffic) -> Vec<Flaw> {
    let modes = Modes { bodies: "Database", engine: "Worker" };
    let findings = Checker { api: &worker.api, traffic, modes }.check(COUNT).await;
    let mut flaws: Vec<_> = findings.iter().map(|finding| finding.flaw).collect();
    flaws.dedup();
    flaws
}

#[tokio::test]
async fn the_checker_catches_a_worker_that_acknowledges_early() {
    for (sabotage, expected) in [("", &[][..]), ("acknowledge-early", &[Flaw::Lost])] {
        let rig = Rig::with_own_database().await;
        let mut doomed = rig.worker(&[("AUDITORIUM_SABOTAGE", sabotage)]).await;
        rig.mongo.fail("alwaysOn", doc! {"failCommands": ["insert"], "errorCode": 112}).await;
        let traffic = publish(&rig).await;
        doomed.wait_for_metric("retries_total", &["Database"], 5).await;
        doomed.kill().await;
        rig.mongo.heal().await;

        let heir = rig.worker(&[QUICK_TAKEOVER]).await;
        rig.drained(&[&heir]).await;
        indexed(&rig.database).await;
        assert_eq!(flaws(&heir, traffic).await, expected);
    }
}

#[tokio::test]
async fn the_checker_catches_a_worker_that_skips_the_fence() {
    let rig = Rig::with_own_database().await;
    let slow = rig.worker(&[]).await;
    let pages = format!("{}.index_pages", rig.database.name());
    rig.mongo.fail("alwaysOn", doc! {"failCommands": ["insert"], "namespace": pages, "errorCode": 112}).await;
    let traffic = publish(&rig).await;
    rig.drained(&[&slow]).await;

    let reckless = rig.worker(&[("AUDITORIUM_SABOTAGE", "skip-fence")]).await;
    reckless.wait_for_metric("unindexed_messages", &[], 1).await;
    rig.mongo.heal().await;
    for worker in [&slow, &reckless] {
        until("it to publish", async || worker.metric("unindexed_messages", &[]).await == 0.0).await;
    }
    assert_eq!(flaws(&slow, traffic).await, [Flaw::Doubled]);
}

#[tokio::test]
async fn the_checker_catches_a_changed_header_or_body_however_it_reads_bodies() {
    let (rig, traffic, count) = (Rig::new().await, Traffic::new(1), GROUP_SIZE + COUNT);
    let changed = |number| {
        let message = traffic.message(number);
        match number % GROUP_SIZE {
            10 => message.clone().with_body([&message.body[..], b" "].concat()),
            20 => message.with("ProcessingMachine", "another"),
            _ => message,
        }
    };
    let worker = rig.worker(&[]).await;
    rig.queue.publish((0..count).map(changed)).await;
    rig.drained(&[&worker]).await;
    indexed(&rig.database).await;

    // The second group is exported.
    let checker = Checker { api: &worker.api, traffic, modes: Modes { bodies: "Database", engine: "Worker" } };
    let findings = checker.check_exporting_above(GROUP_SIZE, count).await;
    let found: BTreeMap<_, _> = findings.into_iter().map(|finding| (finding.id, finding.flaw)).collect();
    let expected = [10, 20, GROUP_SIZE + 10, GROUP_SIZE + 20].map(|number| (Traffic::id(number), Flaw::Changed));
    assert_eq!(found, expected.into());
}
