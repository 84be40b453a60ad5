//! What the operator and the worker must agree on: setting names, how values are spelled, the tuning rules, the
//! names of metrics and troubles, and the backpressure rule that the autoscaler works above. Nothing here does I/O.

pub mod backpressure;
pub mod choice;
pub mod import;
pub mod metric;
pub mod name_pattern;
pub mod retention;
pub mod setting;
pub mod transport;
pub mod trouble;
pub mod tuning;
pub mod value;
