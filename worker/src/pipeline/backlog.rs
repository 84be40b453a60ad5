//! Shows how many messages wait in the audit queue, for the autoscaler.

use std::{sync::Arc, time::Duration};

use tokio::time::{sleep, timeout};

use crate::{monitor::Monitor, transport::Transport};

const TICK: Duration = Duration::from_secs(1);
/// A reading is withdrawn once the next has taken this long.
const TIME_LIMIT: Duration = Duration::from_secs(5);

/// A failure is not reported here: it shows where the messages are received.
pub async fn watch(transport: Arc<dyn Transport>, queue: String, monitor: Arc<Monitor>) {
    let gauge = &monitor.metrics.queue_backlog;
    loop {
        match timeout(TIME_LIMIT, transport.backlog(&queue)).await {
            Ok(Ok(messages)) => gauge.with_label_values(&[&queue]).set(messages.cast_signed()),
            failure => {
                tracing::debug!(?failure, "cannot count the backlog");
                gauge.reset();
                sleep(TIME_LIMIT).await;
            }
        }
        sleep(TICK).await;
    }
}
