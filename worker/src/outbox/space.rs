//! The custom checks about room: on the database's disk, and under the cap.

use std::time::Duration;

use super::compose::Check;
use crate::monitor::metrics::{Metrics, reading, readings};

/// Only those of which something is known. Their texts have no changing figure, as a change is sent at once.
pub fn checks(metrics: &Metrics, least_free_percent: u32) -> Vec<Check> {
    let check = |id, failure| Check { id, category: "Storage space", interval: Duration::from_mins(5), failure };
    let disk = readings(&metrics.database_disk);
    let of_disk = disk.get("used").zip(disk.get("total")).map(|(used, total)| {
        let is_short = (total - used) as f64 * 100.0 < *total as f64 * f64::from(least_free_percent);
        let failure = format!(
            "Less than {least_free_percent}% of the database's disk is free. Ingestion stops when it is full; enlarge it, or keep less"
        );
        check("ServiceControl.Audit database", is_short.then_some(failure))
    });
    let of_cap = reading(&metrics.storage_cap_bytes).map(|_| {
        let failure =
            "Messages are deleted before their retention has passed, to stay under the cap on the storage size";
        check("Audit Storage Cap", (metrics.storage_capped.get() > 0).then(|| failure.into()))
    });
    of_disk.into_iter().chain(of_cap).collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::monitor::Monitor;

    #[test]
    fn each_is_sent_once_something_is_known_and_fails_when_room_is_short() {
        let monitor = Monitor::new().unwrap();
        let metrics = &monitor.metrics;
        let failures = |least| Vec::from_iter(checks(metrics, least).iter().map(|check| check.failure.is_some()));
        assert!(failures(20).is_empty());
        for (part, bytes) in [("used", 850), ("total", 1000)] {
            metrics.database_disk.with_label_values(&[part]).set(bytes);
        }
        metrics.storage_cap_bytes.with_label_values::<&str>(&[]).set(1 << 30);
        assert_eq!(failures(15), [false, false]);
        metrics.storage_capped.set(1);
        assert_eq!(failures(16), [true, true]);
    }
}
