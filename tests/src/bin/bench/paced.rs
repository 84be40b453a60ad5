//! Offers a steady rate, and watches whether a backlog builds up.

use std::time::{Duration, Instant};

use auditorium_tests::{Rig, Worker, workload};

use crate::{drain::until_stored, report::progress};

pub const COLUMNS: &str = "Target | Offered a second | Backlog, first half | Backlog, second half | Last stored after";
const SECONDS: usize = 16;

pub struct Paced {
    target: usize,
    offered: f64,
    /// The mean number of messages offered and not yet stored, in each half of the run.
    backlog: [f64; 2],
    tail: Duration,
    /// The worker, for its metrics.
    pub worker: Worker,
}

impl Paced {
    pub async fn measure(rig: &Rig, target: usize) -> Self {
        progress(format_args!("offering {target} a second"));
        let messages: Vec<_> = workload(target * SECONDS, target as u64).collect();
        let worker = rig.worker(&[("TargetMessageIngestionRate", &target.to_string())]).await;
        let began = Instant::now();
        let publishing = async {
            rig.queue.publish_at(target, &messages).await;
            began.elapsed()
        };
        let watching = async {
            let mut backlog = [Vec::new(), Vec::new()];
            while let Some(half) = backlog.get_mut(began.elapsed().as_secs() as usize * 2 / SECONDS) {
                let stored = worker.metric("messages_stored_total", &[]).await;
                half.push(began.elapsed().as_secs_f64() * target as f64 - stored);
                tokio::time::sleep(Duration::from_millis(130)).await;
            }
            backlog.map(|half| half.iter().sum::<f64>() / half.len() as f64)
        };
        let (published, backlog) = tokio::join!(publishing, watching);
        until_stored(&worker, messages.len()).await;
        let offered = messages.len() as f64 / published.as_secs_f64();
        Self { target, offered, backlog, tail: began.elapsed() - published, worker }
    }

    /// The growth of the backlog, in percent of what was offered meanwhile.
    pub fn shortfall_percent(&self) -> f64 {
        (self.backlog[1] - self.backlog[0]) / (self.target * SECONDS / 2) as f64 * 100.0
    }

    pub fn count(&self) -> usize {
        self.target * SECONDS
    }

    /// A row under [`COLUMNS`].
    pub fn row(&self) -> String {
        let Self { target, offered, backlog: [first, second], tail, .. } = self;
        format!("{target} | {offered:.0} | {first:.0} | {second:.0} | {} ms", tail.as_millis())
    }
}
