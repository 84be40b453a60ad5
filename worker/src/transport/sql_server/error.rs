//! What the errors of SQL Server mean.

use tiberius::error::{Error, IoErrorKind};

use crate::monitor::{Fault, Reason};

const RIGHTS: &str = "; the user needs SELECT and DELETE on the audit queue, INSERT on the queues that it sends to, and \
                      to set up, CREATE TABLE and ALTER on the schema";
const CERTIFICATE: &str = "; give its authority in Transport/CaFile, set HostNameInCertificate if it is for another \
                           name, or set TrustServerCertificate=True to do without the check";

pub fn fault(error: &Error) -> Fault {
    let refusal = match error {
        Error::Server(refusal) => refusal,
        Error::Io { kind: IoErrorKind::TimedOut, .. } => {
            return Fault::new(Reason::Timeout, "SQL Server did not answer in time");
        }
        Error::Io { message, .. } => {
            return Fault::new(Reason::Unreachable, format_args!("cannot reach SQL Server: {message}"));
        }
        // What follows is advice for programmers.
        Error::Tls(message) if let Some((cause, _)) = message.split_once(" To connect anyway") => {
            return Fault::new(
                Reason::Protocol,
                format_args!("SQL Server: {}{CERTIFICATE}", cause.trim_end_matches('.')),
            );
        }
        other => return Fault::new(Reason::Protocol, format_args!("cannot talk to SQL Server: {other}")),
    };
    let (reason, advice) = match refusal.code() {
        // The table or its database is missing or offline, or Azure SQL Database cannot reach another database.
        208 | 911 | 942 | 2702 | 40515 => (Reason::QueueNotFound, ""),
        1913 | 2714 => (Reason::Conflict, ""),
        229 | 262 | 916 | 2760 => (Reason::AccessRefused, RIGHTS),
        // A failover gives these for a while too, so they must not pass for a lasting refusal.
        4060 | 18456 => (Reason::Unreachable, "; if this lasts, check the user and the database in ConnectionString"),
        1204 | 1205 | 1222 => (Reason::WriteConflict, ""),
        976 | 983 | 3906 | 4221 | 40020 | 40143 | 40166 | 40197 | 40540 | 40613 | 42108 | 42109 => {
            (Reason::Failover, "")
        }
        10928 | 10929 | 40501 | 49918 | 49919 | 49920 => (Reason::Overloaded, ""),
        1105 | 9002 | 40544 => (Reason::DiskFull, ""),
        8622 => (Reason::QueueMismatch, "; the queue's table needs an index on RowVersion"),
        _ => (Reason::Error, ""),
    };
    let (code, message) = (refusal.code(), refusal.message().trim_end_matches('.'));
    Fault::new(reason, format_args!("SQL Server answered with error {code}: {message:.400}{advice}"))
}
