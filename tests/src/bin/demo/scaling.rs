//! The autoscaler through a burst, a slow database and quiet, in a live table.

use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use auditorium_tests::{
    Pace, Publisher,
    cluster::{Gauge, Reading, Servers, slow_down},
};

use crate::narration::{heading, say};

/// With so little CPU the workers are the limit, also on a small machine. With one writer, a slow database leaves
/// CPU over. The default interval is 15s.
pub const SETTINGS: &str = "--set spec.resources.limits.cpu=200m,spec.scaling.maxReplicas=5,spec.scaling.interval=2s,\
                            spec.scaling.scaleDownStabilization=6s,spec.ingestion.maxParallelWriters=1";
const ROW_INTERVAL: Duration = Duration::from_secs(3);
const BACKLOG: Pace = Pace::Backlog(4000);
const GROWN: u64 = 4;
const SLOW_TIME: Duration = Duration::from_secs(36);
const LONGEST_PHASE: Duration = Duration::from_mins(5);

pub struct Row {
    pub phase: &'static str,
    pub second: f64,
    /// Messages stored a second, since the row before.
    pub rate: f64,
    pub reading: Reading,
}

struct Table<'a> {
    gauge: &'a Gauge<'a>,
    began: Instant,
    rows: Vec<Row>,
}

pub async fn run(gauge: &Gauge<'_>, publisher: &mut Publisher<'_>, servers: &Servers) -> Result<Vec<Row>> {
    let mut table = Table { gauge, began: Instant::now(), rows: Vec::new() };

    heading("A burst: the workers are the limit, so pods are added");
    let has_grown = |reading: &Reading, _| reading.ready >= GROWN && reading.ready == reading.desired;
    publisher.during(BACKLOG, table.follow("Burst", has_grown)).await?;

    heading("The database takes 1.5 s a write: the backlog stays, but more pods would not help");
    slow_down(&servers.mongo).await;
    publisher.during(BACKLOG, table.follow("Slow database", |_, elapsed| elapsed > SLOW_TIME)).await?;
    servers.mongo.heal().await;

    heading("The database recovers and the burst ends: pods are removed");
    table.follow("Quiet", |reading, _| reading.queued == 0 && reading.ready == 1 && reading.desired == 1).await?;
    Ok(table.rows)
}

impl Table<'_> {
    async fn follow(&mut self, phase: &'static str, has_ended: impl Fn(&Reading, Duration) -> bool) -> Result<()> {
        say(" TIME   QUEUED  STORED/S   PODS  REASON");
        let began = Instant::now();
        loop {
            let (reading, second) = (self.gauge.read().await?, self.began.elapsed().as_secs_f64());
            let since = |last: &Row| reading.stored.saturating_sub(last.reading.stored) as f64 / (second - last.second);
            let rate = self.rows.last().map_or(0.0, since);
            let Reading { queued, ready, desired, reason, .. } = &reading;
            say(&format!("{second:>4.0}s {queued:>8} {rate:>9.0} {ready:>4}/{desired}  {reason}"));
            let is_last = has_ended(&reading, began.elapsed());
            self.rows.push(Row { phase, second, rate, reading });
            if is_last {
                return Ok(());
            }
            ensure!(began.elapsed() < LONGEST_PHASE, "the pods did not follow; is this machine busy with other work?");
            tokio::time::sleep(ROW_INTERVAL).await;
        }
    }
}
