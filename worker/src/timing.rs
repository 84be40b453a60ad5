//! Long waits that a test may shorten, so as not to sit them out. Only the feature `testing` lets it.

use std::{sync::LazyLock, time::Duration};

/// How often the search index's manifest is looked after. A session is evicted after six silent rounds.
pub static ROUND: LazyLock<Duration> = LazyLock::new(|| injected("AUDITORIUM_ROUND_MS", Duration::from_secs(2)));

/// How long RabbitMQ or Service Bus may be silent before its connection counts as lost.
pub static BROKER_SILENCE: LazyLock<Duration> =
    LazyLock::new(|| injected("AUDITORIUM_BROKER_SILENCE_MS", Duration::from_secs(25)));

/// How long a transaction may hold the rows of a queue's table.
pub fn longest_transaction(usual: Duration) -> Duration {
    injected("AUDITORIUM_LONGEST_TRANSACTION_MS", usual)
}

fn injected(variable: &str, usual: Duration) -> Duration {
    let chosen = std::env::var(variable).ok().filter(|_| cfg!(feature = "testing"));
    chosen.and_then(|millis| millis.parse().ok()).map_or(usual, Duration::from_millis)
}
