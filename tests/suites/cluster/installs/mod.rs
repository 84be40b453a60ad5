//! Tests that install an operator of their own. They run one at a time, on a cluster without the shared one.

mod scaling;
mod upgrade;
