//! The number that the broker gives each message of a queue.

/// A partitioned queue names the partition in the top 16 bits. In any other queue, they are 0.
pub fn partition(sequence: i64) -> u16 {
    (sequence >> 48) as u16
}
