//! The stage that uploads bodies, a batch to a blob, and then passes their messages on.

use auditorium_contract::tuning::BodyWriterTuning;
use tokio::sync::{mpsc, watch};

use super::{
    Item, Writer,
    batcher::{Arrival, BatchLimits},
    stage::{self, Stage},
};

/// The largest blob, unless one body alone is larger.
const BLOB_BYTES: usize = 6 << 20;
/// Every upload is billed, so the remains of a window do not get a blob of their own.
const WINDOW_SHARE: f32 = 0.25;

pub(super) async fn run(
    channel: mpsc::Receiver<Arrival<Item>>,
    tuning: BodyWriterTuning,
    writer: Writer,
    onward: mpsc::Sender<Arrival<Item>>,
) {
    let (count, age) = (tuning.batch_size.value as usize, tuning.batch_timeout.value);
    let limits = BatchLimits { count, bytes: BLOB_BYTES, age, window_share: WINDOW_SHARE };
    let (_, allowed) = watch::channel(tuning.writers.value as usize);
    let monitor = writer.monitor.clone();
    let upload = move |mut batch: Vec<Item>| {
        let (writer, onward) = (writer.clone(), onward.clone());
        async move {
            writer.upload_bodies(batch.iter_mut().filter_map(|item| item.entry.record_mut()).collect()).await;
            // They have waited once already, so the last sends the rest off.
            let count = batch.len();
            for (number, item) in (1..).zip(batch) {
                let (bytes, fills_window) = (item.ticket.bytes, (number == count).then_some(count));
                let _ = onward.send(Arrival { item, bytes, fills_window }).await;
            }
        }
    };
    stage::run(Stage { name: "bodies", channel, limits, allowed, monitor }, upload).await;
}
