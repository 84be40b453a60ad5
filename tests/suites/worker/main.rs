//! Real worker processes against real servers. Test names that start with a code, such as `i1`, are field cases.

#![expect(clippy::unwrap_used, reason = "the helpers of tests may fail as tests do")]

mod bodies;
mod ingestion;
mod lists;
mod outages;
mod pressure;
mod products;
mod rabbitmq;
mod search;
mod start_up;
mod suite;
