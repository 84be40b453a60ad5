//! What Blob storage and Storage Queues share: the account, signing in, the connections, and what a refusal means.
//!
//! The Azure SDK is frozen upstream. It is used only here, in `objects::blob` and in `transport::storage_queues`.

mod account;
mod http;
mod token;

use std::time::Duration;

use azure_core::error::ErrorKind;

pub use self::{account::Account, http::client_options};
use crate::monitor::{Fault, Reason};

/// One service of a storage account.
#[derive(Debug, Clone, Copy)]
pub struct Service {
    /// As in `BlobEndpoint` and `account.blob.core.windows.net`.
    word: &'static str,
    name: &'static str,
    emulator_port: u16,
    setting: &'static str,
}

impl Service {
    /// Blob storage.
    pub const BLOB: Self =
        Self { word: "Blob", name: "Blob storage", emulator_port: 10000, setting: "Database/BlobConnectionString" };
    /// Storage Queues.
    pub const QUEUE: Self =
        Self { word: "Queue", name: "Azure Storage Queues", emulator_port: 10001, setting: "ConnectionString" };

    /// The same service, where its connection string is the value of `setting`.
    pub(crate) fn set_by(self, setting: &'static str) -> Self {
        Self { setting, ..self }
    }

    /// Waits for the answer to a request.
    pub async fn answer<T>(
        self,
        operation: &str,
        time_limit: Duration,
        request: impl IntoFuture<Output = azure_core::Result<T>>,
    ) -> Result<T, Fault> {
        let silent =
            |_| Fault::new(Reason::Timeout, format_args!("{} did not answer within {time_limit:?}", self.name));
        tokio::time::timeout(time_limit, request).await.map_err(silent)?.map_err(|error| self.fault(operation, &error))
    }

    /// The SDK's own messages quote the URL, and with it the signature.
    fn fault(self, operation: &str, error: &azure_core::Error) -> Fault {
        let (name, check) = (self.name, format!("; check {}", self.setting));
        let ErrorKind::HttpResponse { status, error_code } = error.kind() else {
            let mut causes = std::iter::successors(Some(error as &dyn std::error::Error), |error| error.source());
            if let Some(no_token) = causes.clone().find_map(|cause| cause.downcast_ref::<Fault>()) {
                return no_token.clone();
            }
            let cause = causes.find_map(|cause| cause.downcast_ref::<std::io::Error>());
            let cause = cause.map_or_else(|| error.kind().to_string(), ToString::to_string);
            return Fault::new(Reason::Unreachable, format_args!("cannot reach {name}: {cause}{check}"));
        };
        let code = error_code.as_deref().unwrap_or("");
        let (reason, advice) = match u16::from(*status) {
            401 | 403 => (Reason::AccessRefused, &*check),
            404 => (Reason::NotFound, ""),
            // Another worker has been given the message since.
            400 if code == "PopReceiptMismatch" => (Reason::NotFound, ""),
            409 | 412 => (Reason::Conflict, ""),
            429 | 503 => (Reason::Overloaded, ""),
            _ => (Reason::Error, ""),
        };
        Fault::new(reason, format_args!("{name} answered a {operation} request with {status} {code}{advice}"))
    }
}
