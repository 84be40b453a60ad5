//! The worker's memory: the limit of its container, and the share of it that each part may hold.

pub mod allocator;
mod budget;
pub mod cgroup;
mod pool;

pub use self::{
    budget::{Budget, SMALLEST_LIMIT},
    pool::{Pool, Reservation},
};
