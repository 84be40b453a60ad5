//! The time that a query has left.

use std::time::Duration;

use tokio::time::Instant;

/// When a query must end, however many commands it takes.
#[derive(Debug, Clone, Copy)]
pub struct Deadline(pub Instant);

impl Deadline {
    /// That long from now.
    pub fn after(duration: Duration) -> Self {
        Self(Instant::now() + duration)
    }

    /// For `maxTimeMS`, where 0 would mean no limit.
    pub fn left(self) -> Duration {
        self.0.duration_since(Instant::now()).max(Duration::from_millis(1))
    }
}

impl Default for Deadline {
    fn default() -> Self {
        Self::after(Duration::from_secs(60))
    }
}
