//! The charts, the CRD and the operator on a real cluster. Run under `tests/scripts/with-cluster`.

mod api_pods;
mod exposure;
mod external;
mod gitops;
mod history;
mod identity;
mod installs;
mod lifecycle;
mod limits;
mod monitoring;
mod ownership;
mod release;
mod secrets;
mod support;
mod troubles;
mod validation;
