//! Searching splits.
//!
//! A `searcher` goes through the splits, the most promising first. In each, a `leaf` searcher finds the `matching`
//! `rows`, and its `ranking` picks the best *hits* in the query's `order`. A `collector` keeps the best of all splits.
//! Once it is full, its last hit is a *threshold* that spares reading whatever cannot beat it.
//! Then `segments` does the same for the segments, with the same collector.

mod collector;
mod context;
mod leaf;
mod matching;
mod order;
mod ranking;
mod request;
mod rows;
mod searcher;
mod segments;
#[cfg(test)]
mod tests;
mod top_k;

pub use self::{
    context::SearcherContext,
    order::Order,
    request::{Pattern, SplitQuery},
    searcher::{SearchResult, Searcher},
};
