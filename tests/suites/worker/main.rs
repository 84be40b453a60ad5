//! Real worker processes against real servers.
//!
//! A numbered test is a field case: trouble that users of audit stores have met, in ingestion (`i1`), in an outage (`o1`),
//! or in searching and serving (`s1`).

#![expect(clippy::unwrap_used, clippy::expect_used, reason = "the helpers of tests may fail as tests do")]

mod archive;
mod backup;
mod bodies;
mod body_text;
mod cap;
mod connection_strings;
mod dumps;
mod durability;
mod erasure;
mod failed_imports;
mod faults;
mod given;
mod health;
mod http;
mod import;
mod index;
mod ingestion;
mod large_input;
mod layers;
mod limits;
mod lists;
mod memory;
mod names;
mod objects;
mod odd_input;
mod otlp;
mod outages;
mod page;
mod places;
mod pressure;
mod products;
mod query;
mod reindex;
mod retention;
mod sagas;
mod scan;
mod screens;
mod search;
mod security;
mod sending;
mod service_pulse;
mod sign_in;
mod start_up;
mod suite;
mod transports;
