//! Real worker processes against real servers. Test names that start with a code, such as `i1`, are field cases.

#![expect(clippy::unwrap_used, clippy::expect_used, reason = "the helpers of tests may fail as tests do")]

mod bodies;
mod dumps;
mod failed_imports;
mod faults;
mod http;
mod index;
mod ingestion;
mod large_input;
mod limits;
mod lists;
mod names;
mod odd_input;
mod outages;
mod pressure;
mod products;
mod reindex;
mod sagas;
mod scan;
mod screens;
mod search;
mod security;
mod sending;
mod start_up;
mod suite;
mod transports;
