//! Keeps a Deployment, a Service and a PodDisruptionBudget in step with each `AuditInstance`.
//!
//! ```text
//! controller (watches) ─► reconcile ─► plan (spec, checked) ─► children (objects) ─► apply
//!                                  └─► health (verdict) ─► status (conditions) ─► events
//! ```
//!
//! `plan`, `children`, `health` and `status` are pure. Only `controller`, `reconcile`, `apply`, `secrets` and `events`
//! talk to the API server.

mod apply;
mod children;
pub mod controller;
mod events;
#[cfg(test)]
mod fixtures;
mod health;
mod instance;
mod plan;
mod reconcile;
mod secrets;
mod status;

pub use children::WorkerImage;

/// The operator's name as field manager, as reporter of Events and in the `managed-by` label.
const MANAGER: &str = "auditorium";
