//! Derives the pipeline's sizes from the target rate. An explicit value always wins.

use std::{fmt, ops::RangeInclusive, time::Duration};

/// The range of the batch size.
pub const BATCH_SIZE_RANGE: RangeInclusive<u32> = 1..=500;
/// The range of the number of parallel writers.
pub const WRITERS_RANGE: RangeInclusive<u32> = 1..=16;
/// The range of the batch timeout.
pub const BATCH_TIMEOUT_RANGE: RangeInclusive<Duration> = Duration::from_millis(10)..=Duration::from_secs(5);

/// The range of the body writer's batch timeout.
pub const BODY_BATCH_TIMEOUT_RANGE: RangeInclusive<Duration> = Duration::from_millis(1)..=Duration::from_mins(1);

const ASSUMED_UPLOAD_MILLIS: u128 = 250;
const ASSUMED_WRITE_MILLIS: u128 = 30;
const ASSUMED_FILL_MILLIS: u128 = 100;

/// What the user set.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Requested {
    /// Messages a second.
    pub target_rate: Option<u32>,
    /// The most messages in one write.
    pub batch_size: Option<u32>,
    /// The most writes under way at once.
    pub writers: Option<u32>,
    /// How long a message waits for its batch to fill.
    pub batch_timeout: Option<Duration>,
    /// The most unacknowledged messages.
    pub concurrency: Option<u32>,
    /// Present if bodies go to Blob storage or S3.
    pub body_writer: Option<RequestedBodyWriter>,
}

/// What the user set for the body writer.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct RequestedBodyWriter {
    /// The most bodies in one blob.
    pub batch_size: Option<u32>,
    /// The most uploads under way at once.
    pub writers: Option<u32>,
    /// How long a body waits for its blob to fill.
    pub batch_timeout: Option<Duration>,
}

/// The values that the pipeline runs with.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Tuning {
    /// The messages a second that they are meant for.
    pub target_rate: Option<u32>,
    /// The most messages in one write.
    pub batch_size: Tuned<u32>,
    /// The most writes under way at once.
    pub writers: Tuned<u32>,
    /// How long a message waits for its batch to fill.
    pub batch_timeout: Tuned<Duration>,
    /// The most unacknowledged messages.
    pub concurrency: Tuned<u32>,
    /// Present if bodies go to Blob storage or S3.
    pub body_writer: Option<BodyWriterTuning>,
}

/// The values that the body writer runs with.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct BodyWriterTuning {
    /// The most bodies in one blob.
    pub batch_size: Tuned<u32>,
    /// The most uploads under way at once.
    pub writers: Tuned<u32>,
    /// How long a body waits for its blob to fill.
    pub batch_timeout: Tuned<Duration>,
}

/// A value and where it came from.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Tuned<T> {
    /// The value.
    pub value: T,
    /// Where it came from.
    pub origin: Origin,
}

/// Where a tuning value came from.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Origin {
    /// The user set it.
    Set,
    /// It follows from the target rate.
    Derived,
    /// Neither it nor the target rate is set.
    Default,
}

impl fmt::Display for Origin {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(match self {
            Self::Set => "set",
            Self::Derived => "derived",
            Self::Default => "default",
        })
    }
}

/// Fills in whatever the user left out.
pub fn tune(requested: &Requested) -> Tuning {
    let rate = requested.target_rate;
    let batch_size = choose(requested.batch_size, rate.map(|rate| (rate / 20).clamp(50, 200)), 50);
    let writers = choose(requested.writers, rate.map(|rate| rate.div_ceil(1000).clamp(2, 16)), 4);
    let batch_timeout = choose(requested.batch_timeout, None, Duration::from_millis(100));
    let body_writer = requested.body_writer.map(|set| BodyWriterTuning {
        batch_size: choose(set.batch_size, rate.map(|rate| if rate > 2000 { 500 } else { 200 }), 500),
        writers: choose(set.writers, rate.map(|rate| if rate > 500 { 4 } else { 2 }), 4),
        batch_timeout: choose(set.batch_timeout, None, Duration::from_millis(500)),
    });
    let body_millis = body_writer.map_or(0, |bodies| bodies.batch_timeout.value.as_millis() + ASSUMED_UPLOAD_MILLIS);
    let concurrency = choose(
        requested.concurrency,
        rate.map(|rate| window_for(rate, batch_size.value, body_millis)),
        batch_size.value.saturating_mul(writers.value).saturating_mul(2),
    );
    Tuning { target_rate: rate, batch_size, writers, batch_timeout, concurrency, body_writer }
}

/// Little's law with half as much again to spare, in whole numbers so that no rounding error moves the result.
fn window_for(rate: u32, batch_size: u32, body_millis: u128) -> u32 {
    let rate = u128::from(rate);
    let thousandths =
        (u128::from(batch_size) * 1000).min(rate * ASSUMED_FILL_MILLIS) + rate * (ASSUMED_WRITE_MILLIS + body_millis);
    u32::try_from((3 * thousandths).div_ceil(2000)).unwrap_or(u32::MAX)
}

fn choose<T>(set: Option<T>, derived: Option<T>, default: T) -> Tuned<T> {
    match (set, derived) {
        (Some(value), _) => Tuned { value, origin: Origin::Set },
        (None, Some(value)) => Tuned { value, origin: Origin::Derived },
        (None, None) => Tuned { value: default, origin: Origin::Default },
    }
}

#[cfg(test)]
mod tests {
    use proptest::{prelude::*, test_runner::RngSeed};

    use super::*;

    fn sizes(requested: Requested) -> (u32, u32, u32) {
        let tuning = tune(&requested);
        (tuning.batch_size.value, tuning.writers.value, tuning.concurrency.value)
    }

    fn at(rate: u32) -> Requested {
        Requested { target_rate: Some(rate), ..Requested::default() }
    }

    #[test]
    fn the_documented_rates_give_the_documented_sizes() {
        assert_eq!(sizes(Requested::default()), (50, 4, 400));
        assert_eq!(sizes(at(100)), (50, 2, 20));
        assert_eq!(sizes(at(500)), (50, 2, 98));
        assert_eq!(sizes(at(2_000)), (100, 2, 240));
        assert_eq!(sizes(at(5_000)), (200, 5, 525));
        assert_eq!(sizes(at(20_000)), (200, 16, 1_200));
    }

    #[test]
    fn a_set_value_wins_and_feeds_the_window() {
        let tuning = tune(&Requested { batch_size: Some(500), ..at(20_000) });
        assert_eq!(tuning.batch_size, Tuned { value: 500, origin: Origin::Set });
        assert_eq!(tuning.concurrency, Tuned { value: 1_650, origin: Origin::Derived });
    }

    #[test]
    fn blob_bodies_widen_the_window_by_their_wait_and_upload() {
        let with_blobs = |rate| {
            let tuning = tune(&Requested { body_writer: Some(RequestedBodyWriter::default()), ..at(rate) });
            let bodies = tuning.body_writer.unwrap();
            (bodies.batch_size.value, bodies.writers.value, tuning.concurrency.value)
        };
        assert_eq!([500, 2_000, 2_001].map(with_blobs), [(200, 2, 660), (200, 4, 2_490), (500, 4, 2_492)]);
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

        #[test]
        fn sizes_stay_in_range_and_never_shrink_as_the_rate_grows(
            rate in prop_oneof![1..30_000_u32, 1..=u32::MAX],
            more in 0..5_000_u32,
        ) {
            let (low, high) = (sizes(at(rate)), sizes(at(rate.saturating_add(more))));
            prop_assert!(BATCH_SIZE_RANGE.contains(&low.0) && WRITERS_RANGE.contains(&low.1) && low.2 >= 1);
            prop_assert!(low.0 <= high.0 && low.1 <= high.1 && low.2 <= high.2);
        }
    }
}
