//! Searching splits and segments.
//!
//! A `searcher` goes through the splits, the most promising first. In each, `filtering` finds the matching `rows`, and
//! `ranking` picks the best *hits* in the query's `order`. A `collector` keeps the best of all splits. Once it is full,
//! its last hit is a *threshold* that spares reading whatever cannot beat it. Then `segments` does the same for the
//! segments, with the same collector. `aggregating` counts the matches in place of ranking them.
//!
//! To filtering and counting, a split's `leaf` searcher and a segment's searcher are both a `source`.

mod aggregating;
mod aggregation;
#[cfg(test)]
mod aggregation_tests;
mod collector;
mod context;
mod counting;
mod erased;
mod filter;
mod filtering;
mod leaf;
mod matching;
mod order;
mod ranking;
mod request;
mod rows;
mod searcher;
mod segments;
mod source;
#[cfg(test)]
mod tests;
mod top_k;

pub use self::{
    aggregation::{Aggregation, Bucket},
    context::SearcherContext,
    erased::Erased,
    filter::{Filter, Judge},
    order::{Order, Position},
    request::{Pattern, SplitQuery},
    searcher::{SearchResult, Searcher},
};
