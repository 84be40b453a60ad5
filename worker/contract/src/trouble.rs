//! The words for what is wrong in a worker. They are the labels of its metrics, and reach an instance's conditions.

use crate::choice;

choice! {
    /// A part of the worker that can be in trouble.
    #[derive(PartialOrd, Ord)]
    pub enum Component {
        /// Receiving from the broker.
        Transport,
        /// The guard against the broker dropping redelivered messages.
        DeliveryLimit,
        /// Sending what follows from a stored message.
        Sending,
        /// Reporting to the ServiceControl primary.
        Primary,
        /// MongoDB.
        Database,
        /// Uploading bodies to Blob storage or S3.
        Bodies,
        /// Deleting expired blobs.
        BodyExpiry,
        /// Building the search index.
        Indexing,
        /// The completeness of searches.
        Search,
        /// Fetching the keys that tokens are signed with.
        Authority,
        /// The audit queue's own state, such as a table that will soon take no more.
        Queue,
        /// Having the database to this instance alone.
        Ownership,
        /// Reading the bodies of stored messages.
        BodyReading,
        /// Answering the API's queries.
        Queries,
        /// Sending metrics by OTLP.
        Telemetry,
        /// Sealing messages into segments.
        Archive,
        /// Deleting the segments that have expired or been replaced.
        ArchiveExpiry,
        /// Rebuilding the index, as `Search/Rebuild` asks.
        Rebuilding,
        /// Erasing messages, or applying the retention to what is stored.
        Erasure,
        /// Keeping what is stored under `MaxStorageSize`.
        Cap,
        /// Copying the history of another instance.
        Import,
    }
}

impl Component {
    /// Those without which nothing is stored, from the likeliest cause down.
    pub const ESSENTIAL: [Self; 5] = [Self::Database, Self::Bodies, Self::Indexing, Self::Sending, Self::Transport];
}

choice! {
    /// Why a part of the worker fails.
    pub enum Reason {
        /// The server cannot be reached.
        Unreachable,
        /// It does not answer in time.
        Timeout,
        /// The connection to it broke.
        Disconnected,
        /// It speaks another protocol.
        Protocol,
        /// It refuses the sign-in, or a right is missing.
        AccessRefused,
        /// It asks for fewer requests.
        Overloaded,
        /// It fails in a way that has no other word.
        Error,
        /// The database is changing its primary.
        Failover,
        /// Two writes clashed.
        WriteConflict,
        /// The database has no room.
        DiskFull,
        /// The database lacks a command.
        Unsupported,
        /// The database is a product that cannot be used.
        UnusableProduct,
        /// A later release has changed the stored format.
        NewerFormat,
        /// What is stored cannot be read.
        Damaged,
        /// An answer would pass its limit.
        TooLarge,
        /// Lists and searches miss stored messages.
        Incomplete,
        /// The worker's right to add to the index has ended.
        SessionOver,
        /// There is no such blob, container, object or bucket.
        NotFound,
        /// There is one already.
        Conflict,
        /// A body is in Blob storage or S3, or a segment in Blob storage, and the worker has no way there.
        BlobConnectionStringMissing,
        /// A queued message's body or a segment is in S3, and the worker has no way there.
        NoBucket,
        /// A queue does not exist.
        QueueNotFound,
        /// A queue is of another type.
        QueueMismatch,
        /// A queue's name is past the broker's limit.
        NameTooLong,
        /// The broker has taken back what the worker held.
        Cancelled,
        /// The broker declines a message for now.
        Rejected,
        /// The broker will never take a certain message.
        Unsendable,
        /// RabbitMQ's delivery limit stands.
        NotLifted,
        /// The counter that numbers a queue table's rows is near its end.
        SequenceRunningOut,
        /// Another instance uses the same database.
        SharedDatabase,
        /// Microsoft Entra gives no token to sign in with.
        NoToken,
        /// Service Bus has moved messages to the audit queue's dead-letter queue.
        DeadLetters,
    }
}
