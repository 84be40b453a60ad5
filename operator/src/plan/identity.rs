//! Gives the pods a token of their service account for each cloud, and the variables that the cloud's libraries read.
//!
//! The clouds' own webhooks would do the same, but not every cluster has them.

use auditorium_crds::{AwsIdentity, AzureIdentity, Identity};

use super::Environment;

pub fn set_identity(env: &mut Environment, Identity { service_account_name, azure, aws }: Identity) {
    env.service_account = Some(service_account_name);
    if let Some(AzureIdentity { client_id, tenant_id, authority_host }) = azure {
        env.set_variable("AZURE_CLIENT_ID", client_id.trim());
        env.set_variable("AZURE_TENANT_ID", tenant_id.trim());
        authority_host.iter().for_each(|host| env.set_variable("AZURE_AUTHORITY_HOST", host.trim()));
        env.set_token_file("AZURE_FEDERATED_TOKEN_FILE", "api://AzureADTokenExchange");
    }
    if let Some(AwsIdentity { role_arn, region }) = aws {
        env.set_variable("AWS_ROLE_ARN", role_arn.trim());
        env.set_variable("AWS_REGION", region.trim().to_lowercase());
        env.set_token_file("AWS_WEB_IDENTITY_TOKEN_FILE", "sts.amazonaws.com");
    }
}
