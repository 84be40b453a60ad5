//! The charts, the CRD and the operator on a real cluster. Run under `tests/scripts/with-cluster`.

mod api_pods;
mod lifecycle;
mod ownership;
mod support;
mod validation;
