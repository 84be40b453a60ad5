//! Retention by type and endpoint.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::Scalar;

/// The retention of some messages. It needs `messageType`, `endpoint` or both.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct RetentionRule {
    /// The short or the full name of any one of the message's types, in any letter case. A `*` stands for any text.
    pub message_type: Option<String>,

    /// The endpoint that processed the message, in any letter case. A `*` stands for any text.
    pub endpoint: Option<String>,

    /// How long such a message is kept, from 1h to 10y. With 0s it is not stored at all.
    pub retention: Scalar,
}
