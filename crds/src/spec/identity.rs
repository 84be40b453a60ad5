//! Whom the workers sign in as, where they use no secret.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::rules;

/// The pods' service account, and the cloud identities that trust it.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Identity {
    /// The ServiceAccount that the pods run as, in the instance's namespace. It needs no rights in Kubernetes.
    #[schemars(transform = rules::object_name("ServiceAccount"))]
    pub service_account_name: String,

    /// A managed identity or an app registration in Microsoft Entra, with a federated credential for that
    /// ServiceAccount.
    pub azure: Option<AzureIdentity>,

    /// An IAM role that trusts that ServiceAccount. With EKS Pod Identity, leave this out.
    pub aws: Option<AwsIdentity>,
}

/// An identity in Microsoft Entra.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct AzureIdentity {
    /// The identity's client id.
    #[schemars(transform = rules::not_blank)]
    pub client_id: String,

    /// The id of its tenant.
    #[schemars(transform = rules::not_blank)]
    pub tenant_id: String,

    /// Where tokens are issued, in a national cloud. The default is `https://login.microsoftonline.com`.
    #[schemars(transform = rules::not_blank)]
    pub authority_host: Option<String>,
}

/// An identity in AWS.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct AwsIdentity {
    /// The role's ARN.
    #[schemars(transform = rules::not_blank)]
    pub role_arn: String,

    /// The region in which the role is assumed, and in which SQS is used, such as eu-west-1.
    #[schemars(transform = rules::not_blank)]
    pub region: String,
}
