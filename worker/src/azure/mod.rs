//! What Blob storage and Storage Queues share: the account, signing in, and what a refusal means.
//!
//! The Azure SDK is frozen upstream. It is used only here, in `bodies::container` and in `transport::storage_queues`.

mod account;

use std::time::Duration;

use azure_core::error::ErrorKind;

pub use self::account::Account;
use crate::monitor::Fault;

/// The reason when there is no such thing.
pub const NOT_FOUND: &str = "NotFound";
/// The reason when there is one already.
pub const CONFLICT: &str = "Conflict";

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

    /// Waits for the answer to a request.
    pub async fn answer<T>(
        self,
        operation: &str,
        patience: Duration,
        request: impl IntoFuture<Output = azure_core::Result<T>>,
    ) -> Result<T, Fault> {
        let silent = |_| Fault::new("Timeout", format_args!("{} did not answer within {patience:?}", self.name));
        tokio::time::timeout(patience, request).await.map_err(silent)?.map_err(|error| self.fault(operation, &error))
    }

    /// The SDK's own messages quote the URL, and with it the signature.
    fn fault(self, operation: &str, error: &azure_core::Error) -> Fault {
        let (name, check) = (self.name, format!("; check {}", self.setting));
        let ErrorKind::HttpResponse { status, error_code } = error.kind() else {
            let mut causes = std::iter::successors(Some(error as &dyn std::error::Error), |error| error.source());
            let cause = causes.find_map(|cause| cause.downcast_ref::<std::io::Error>());
            let cause = cause.map_or_else(|| error.kind().to_string(), ToString::to_string);
            return Fault::new("Unreachable", format_args!("cannot reach {name}: {cause}{check}"));
        };
        let code = error_code.as_deref().unwrap_or("");
        let (reason, advice) = match u16::from(*status) {
            401 | 403 => ("AccessRefused", &*check),
            404 => (NOT_FOUND, ""),
            // Another worker has been given the message since.
            400 if code == "PopReceiptMismatch" => (NOT_FOUND, ""),
            409 => (CONFLICT, ""),
            429 | 503 => ("Overloaded", ""),
            _ => ("Error", ""),
        };
        Fault::new(reason, format_args!("{name} answered a {operation} request with {status} {code}{advice}"))
    }
}

/// Takes the fault with that reason for an answer.
pub fn unless<T>(reason: &str, outcome: Result<T, Fault>) -> Result<Option<T>, Fault> {
    outcome.map(Some).or_else(|fault| if fault.reason == reason { Ok(None) } else { Err(fault) })
}
