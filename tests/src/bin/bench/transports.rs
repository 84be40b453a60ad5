//! Each transport, beside a client that only drains the same server.

use std::time::Instant;

use auditorium_tests::{AnyRig, Message, Mongo, brokers::Transport, servers::LOOPBACK, until, workload};

use crate::{
    drain,
    report::{at_least, progress, table},
};

/// The stand-ins get slower as their queues get longer.
const COUNTS: [(Transport, usize); 5] = [
    (Transport::RabbitMq, 100_000),
    (Transport::Postgres, 100_000),
    (Transport::Sqs, 1000),
    (Transport::StorageQueues, 2000),
    (Transport::Learning, 50_000),
];

pub async fn transports() {
    let mut rates = Vec::new();
    for (transport, count) in COUNTS {
        progress(format_args!("{transport:?}"));
        let (broker, mongo) = tokio::join!(transport.start(), Mongo::start_on(LOOPBACK));
        let rig =
            AnyRig::over(broker.clone(), None, mongo.into()).await.with(&[("TargetMessageIngestionRate", "20000")]);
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
        let alone = count as f64 / began.elapsed().as_secs_f64();

        let (began, worker) = (fill(&rig.queue).await, rig.spawn(&[], &[]));
        drain::until_stored(&worker, count).await;
        until("the last acknowledgement", async || broker.length(&rig.queue).await == 0).await;
        let ours = count as f64 / began.elapsed().as_secs_f64();
        assert_eq!(rig.count("messages").await, count);
        rates.push((transport, count, alone, ours, worker.process().peak_memory_mib()));
    }
    let row = |(transport, count, alone, ours, peak): &(_, _, f64, f64, _)| {
        format!("{transport:?} | {count} | {alone:.0} | {ours:.0} | {:.0}% | {peak}", ours / alone * 100.0)
    };
    table(
        "Transports",
        "Transport | Messages | Drained a second | Stored a second | Share | Peak worker MiB",
        rates.iter().map(row),
    );
    // A server is the limit if it cannot even be drained as fast as a worker stores from another.
    let fastest = rates.iter().map(|(.., ours, _)| *ours).fold(0.0, f64::max);
    for (transport, _, alone, ours, _) in rates.into_iter().filter(|&(_, _, alone, ..)| alone < fastest) {
        at_least(&format!("{transport:?}, in percent of draining"), ours / alone * 100.0, 70.0);
    }
}
