//! The charts, the CRD and the operator on a real cluster. Run under `tests/scripts/with-cluster`.

mod lifecycle;
mod ownership;
mod support;
mod validation;
