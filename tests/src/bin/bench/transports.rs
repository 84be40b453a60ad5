//! Each transport, beside a client that only drains the same server.

use std::time::Instant;

use auditorium_tests::{AnyRig, Message, Mongo, brokers::Transport, servers::LOOPBACK, until, workload};

use crate::{
    drain,
    report::{at_least, at_most, progress, table},
};

/// The stand-ins get slower as their queues get longer.
const COUNTS: [(Transport, usize); 7] = [
    (Transport::RabbitMq, 100_000),
    (Transport::Postgres, 100_000),
    (Transport::Sqs, 1000),
    (Transport::StorageQueues, 2000),
    (Transport::Learning, 50_000),
    (Transport::ServiceBus, 50_000),
    (Transport::SqlServer, 50_000),
];

/// With the cores this busy, they are the limit, and not the transport.
const BUSY_PERCENT: f64 = 80.0;

struct Run {
    transport: Transport,
    count: usize,
    drained: f64,
    stored: f64,
    busy_percent: f64,
    peak_mib: u64,
}

pub async fn transports() {
    let mut runs = Vec::new();
    for (transport, count) in COUNTS {
        progress(format_args!("{transport:?}"));
        runs.push(run(transport, count).await);
    }
    let row = |Run { transport, count, drained, stored, busy_percent, peak_mib }: &Run| {
        let share = stored / drained * 100.0;
        format!("{transport:?} | {count} | {drained:.0} | {stored:.0} | {share:.0}% | {busy_percent:.0}% | {peak_mib}")
    };
    table(
        "Transports",
        "Transport | Messages | Drained a second | Stored a second | Share | Cores busy | Peak worker MiB",
        runs.iter().map(row),
    );
    // A server is the limit if it cannot even be drained as fast as a worker stores from another.
    let fastest = runs.iter().map(|run| run.stored).fold(0.0, f64::max);
    for Run { transport, drained, stored, busy_percent, peak_mib, .. } in runs {
        let (name, share) = (format!("{transport:?}, in percent of draining"), stored / drained * 100.0);
        match transport {
            Transport::ServiceBus | Transport::SqlServer if busy_percent < BUSY_PERCENT => at_least(&name, share, 80.0),
            Transport::ServiceBus | Transport::SqlServer => {}
            _ if drained < fastest => at_least(&name, share, 70.0),
            _ => {}
        }
        at_most(&format!("{transport:?}, peak MiB"), peak_mib as f64, 160.0);
    }
}

async fn run(transport: Transport, count: usize) -> Run {
    let (broker, mongo) = tokio::join!(transport.start(), Mongo::start_on(LOOPBACK));
    let rig = AnyRig::over(broker.clone(), None, mongo.into()).await.with(&[("TargetMessageIngestionRate", "20000")]);
    assert!(rig.spawn(&["--setup"], &[]).exit().await.success());
    let messages: Vec<Message> = workload(count, 1).collect();
    broker.declare("drained").await;
    let fill = async |queue: &str| {
        for messages in messages.chunks(1000) {
            broker.publish(queue, messages).await;
        }
        Instant::now()
    };

    let began = fill("drained").await;
    broker.drain("drained", count).await;
    let drained = count as f64 / began.elapsed().as_secs_f64();

    let (began, before, worker) = (fill(&rig.queue).await, machine_ticks(), rig.spawn(&[], &[]));
    drain::until_stored(&worker, count).await;
    until("the last acknowledgement", async || broker.length(&rig.queue).await == 0).await;
    let (stored, after) = (count as f64 / began.elapsed().as_secs_f64(), machine_ticks());
    assert_eq!(rig.count("messages").await, count);
    let busy_percent = 100.0 - 100.0 * (after.0 - before.0) / (after.1 - before.1);
    Run { transport, count, drained, stored, busy_percent, peak_mib: worker.process().peak_memory_mib() }
}

/// How long all cores have been idle, and how long they have run.
fn machine_ticks() -> (f64, f64) {
    let stat = std::fs::read_to_string("/proc/stat").unwrap();
    let ticks: Vec<f64> = stat.split_whitespace().skip(1).take(8).map(|field| field.parse().unwrap()).collect();
    (ticks[3] + ticks[4], ticks.iter().sum())
}
