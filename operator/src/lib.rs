//! Keeps a Deployment, a Service and a PodDisruptionBudget in step with each `AuditInstance`, and scales its workers.
//!
//! ```text
//! controller (watches) ─► reconcile ─► plan (spec, checked) ─► children (objects) ─► apply
//!                           ▲   │                                 ▲
//! observe (scrapes pods) ───┘   ├────► state ─► scaling (count) ──┘
//!                               └────► health ─► status (conditions) ─► events, metrics
//! ```
//!
//! Each module imports only from those below it. The ones marked `*` do I/O, and the rest only compute.
//!
//! ```text
//! leader      *  the election of the one operator that works
//! controller  *  the watches, which start reconciles
//! reconcile   *  one pass over one instance
//! metrics     *  the operator's own metrics
//! status         the next status, and the Events that its changes deserve
//! state          what is kept of an instance between reconciles
//! observe     *  the scraping of pods
//! secrets     *  whether Secrets exist, and have changed
//! expose      *  the Ingress and the HTTPRoute
//! apply       *  the reading and writing of children
//! events      *  the publishing of Events
//! children       the objects that an instance owns
//! plan           a spec, checked and turned into what the workers need
//! queues         whether two instances drain one queue
//! health         whether an instance is ready, reconciling or stalled
//! ingestion      the rate, the backlog and the time of the last message
//! scaling        the autoscaler
//! trouble        what is wrong with an instance
//! conditions     the types of conditions, and how to read them
//! instance       an `AuditInstance` as it is watched
//! names          the names that mark the operator's objects
//! ```

mod apply;
mod children;
mod conditions;
pub mod controller;
mod events;
mod expose;
#[cfg(test)]
mod fixtures;
mod health;
mod ingestion;
mod instance;
pub mod leader;
pub mod metrics;
mod names;
mod observe;
mod plan;
mod queues;
mod reconcile;
mod scaling;
mod secrets;
mod state;
mod status;
mod trouble;

pub use children::WorkerImage;
