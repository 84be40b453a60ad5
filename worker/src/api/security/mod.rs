//! Who may call, from where, and over what.

mod certificate;
mod issuer;
mod origin;
mod tokens;
pub(super) mod web;

pub(super) use self::tokens::{Admitted, bearer_token};
pub use self::{
    certificate::Certificate,
    origin::{Origin, Proxies},
    tokens::{Access, Authentication, Caller, Guard, RoleClaims},
    web::Web,
};
