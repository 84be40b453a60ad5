//! What the operator and the worker must agree on: setting names, how values are spelled, the tuning rules and the
//! metric names. Nothing here does I/O.

pub mod choice;
pub mod metric;
pub mod setting;
pub mod transport;
pub mod tuning;
pub mod value;
