//! The metrics that workers and the operator export.

/// One metric family.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Metric {
    /// The full Prometheus name.
    pub name: &'static str,
    /// The names of its labels.
    pub labels: &'static [&'static str],
    /// What it measures.
    pub help: &'static str,
}

macro_rules! metrics {
    ($($(#[doc = $help:literal])+ $constant:ident = $name:literal $([$($label:literal),+])?;)+) => {
        $($(#[doc = $help])+
        pub const $constant: Metric = Metric {
            name: concat!("auditorium_", $name),
            labels: &[$($($label),+)?],
            help: concat!($($help),+).trim_ascii(),
        };)+

        /// Every metric, in the order of the metrics reference.
        pub const ALL: &[Metric] = &[$($constant),+];
    };
}

metrics! {
    /// Messages taken from the audit queue. One that the broker delivers again is counted again.
    MESSAGES_RECEIVED = "messages_received_total";
    /// Messages and saga updates that were safely stored, including those that turned out to be stored already.
    MESSAGES_STORED = "messages_stored_total";
    /// Messages that were delivered again after they had been stored. They are not stored a second time.
    DUPLICATE_MESSAGES = "duplicate_messages_total";
    /// Messages dropped from the audit queue because the time to be received that their sender set had passed.
    EXPIRED_MESSAGES = "expired_messages_total";
    /// Messages and saga updates that were not stored: their `retention` is zero or has passed, or they had been `erased`.
    DISCARDED_MESSAGES = "discarded_messages_total" ["reason"];
    /// Unusable messages set aside as failed imports.
    FAILED_IMPORTS = "failed_imports_total" ["reason"];
    /// Header values that could not be read, such as a bad date. The message is stored without the value that would be
    /// derived from that header.
    UNREADABLE_HEADERS = "unreadable_headers_total" ["header"];
    /// Messages that the worker has sent. The kind is `forward`, `retry_acknowledgement`, `new_endpoint` or
    /// `custom_check`.
    MESSAGES_SENT = "messages_sent_total" ["kind"];
    /// Messages that the worker could not send. Only those for the ServiceControl primary, `new_endpoint` and
    /// `custom_check`, are sent again later.
    MESSAGES_UNSENT = "messages_unsent_total" ["kind"];
    /// Messages received and not yet acknowledged.
    IN_FLIGHT_MESSAGES = "in_flight_messages";
    /// The size of the messages received and not yet acknowledged.
    IN_FLIGHT_BYTES = "in_flight_bytes";
    /// Time during which the worker's window was full: it held as many unacknowledged messages as it may, and took no
    /// more.
    WINDOW_FULL_SECONDS = "window_full_seconds_total";
    /// Messages that wait in the audit queue. Every worker reads the same queue, so never sum it. Absent while it
    /// cannot be read.
    QUEUE_BACKLOG = "queue_backlog_messages" ["queue"];
    /// Messages in the audit queue's dead-letter queue, on Service Bus. Never sum it. Without the right to manage the
    /// queue, it is 1 if there are any.
    QUEUE_DEAD_LETTERS = "queue_dead_letter_messages" ["queue"];
    /// CPU time that the worker has used.
    CPU_SECONDS = "cpu_seconds_total";
    /// The most CPU that the worker can use: its container's limit, or else the machine's cores.
    CPU_LIMIT = "cpu_limit_cores";
    /// Time during which the worker was paused because it had reached its container's CPU limit.
    CPU_THROTTLED_SECONDS = "cpu_throttled_seconds_total";
    /// The memory that each part of the worker may hold. The worker divides its memory limit among these parts.
    MEMORY_BUDGET = "memory_budget_bytes" ["part"];
    /// How much of its memory budget each part of the API holds at present.
    MEMORY_RESERVED = "memory_reserved_bytes" ["part"];
    /// Batches handed to a writer. The trigger says why: the batch was full by count (`size`) or by `bytes`, it had
    /// waited long enough (`age`), the worker could take no more messages (`window`), or it was stopping (`shutdown`).
    BATCHES = "batches_total" ["stage", "trigger"];
    /// Time for which a stage has worked, summed over its slots. The stages are `bodies`, `records`, `index`, `seal`
    /// (which uploads a split), `merge` and `archive` (which makes segments).
    STAGE_BUSY_SECONDS = "stage_busy_seconds_total" ["stage"];
    /// Time for which work has waited because a stage had no room for it.
    STAGE_BLOCKED_SECONDS = "stage_blocked_seconds_total" ["stage"];
    /// How many pieces of work a stage is set to do at once.
    STAGE_SLOTS = "stage_slots" ["stage"];
    /// Messages that this worker has stored and that cannot be found yet.
    UNINDEXED_MESSAGES = "unindexed_messages";
    /// How long the oldest message that this worker has stored, and not yet made findable, has waited.
    INDEX_LAG = "index_lag_seconds";
    /// Messages that this worker has made findable.
    MESSAGES_INDEXED = "messages_indexed_total";
    /// Batches that another worker stored and did not index, as when it died, and that this worker has taken over.
    BATCHES_INHERITED = "batches_inherited_total";
    /// The number of splits in the whole search index. Every worker sees the same index, so never sum it.
    INDEX_SPLITS = "index_splits";
    /// The size of the whole search index, before compression. Never sum it.
    INDEX_BYTES = "index_bytes";
    /// The memory that this worker's cache of the search index holds.
    INDEX_CACHE_BYTES = "index_cache_bytes";
    /// The bytes of the search index and of segments that this worker has read.
    INDEX_READ_BYTES = "index_read_bytes_total";
    /// Messages that this worker has sealed into segments.
    MESSAGES_SEALED = "messages_sealed_total";
    /// How far sealing is behind: for how long the oldest unsealed messages have been due. Never sum it.
    ARCHIVE_LAG = "archive_lag_seconds";
    /// How many segments there are. Never sum it.
    ARCHIVE_SEGMENTS = "archive_segments";
    /// How many messages the segments hold. Never sum it.
    ARCHIVE_MESSAGES = "archive_messages";
    /// The size of the segments, with their index. Never sum it.
    ARCHIVE_BYTES = "archive_bytes";
    /// The size of what is stored in each place: the `database`, the `archive` outside it, and the `bodies` outside it.
    /// Every worker reports the same, so sum only over the places.
    STORAGE_BYTES = "storage_bytes" ["place"];
    /// The size that all places together will have if messages go on coming as in the last day, and there is no cap.
    /// Absent until messages have been sealed. Never sum it.
    STORAGE_EXPECTED_BYTES = "storage_expected_bytes";
    /// `MaxStorageSize`, if it is set. Never sum it.
    STORAGE_CAP_BYTES = "storage_cap_bytes";
    /// 1 while the cap, and not the retention, decides what is kept.
    STORAGE_CAPPED = "storage_capped";
    /// Messages that this worker has deleted before their time, to stay under the cap.
    MESSAGES_EVICTED = "messages_evicted_total";
    /// 1 while messages may be stored that were given another retention than today's.
    RETENTION_OUTDATED = "retention_outdated";
    /// The progress of the import from another instance: the `total` there, those that were `read`, and what is
    /// `missing`. Never sum it.
    IMPORT_MESSAGES = "import_messages" ["part"];
    /// About how long the import will still take: 0 once it has ended, and -1 while that is not known. The `id` changes
    /// with `Import/Url` and `Import/Repeat`. Never sum it.
    IMPORT_REMAINING = "import_remaining_seconds" ["id"];
    /// How long successful writes to the database took. Failed attempts, and the waits between attempts, are left out.
    WRITE_DURATION = "write_duration_seconds";
    /// The age of the oldest write attempt under way; 0 if there is none.
    OLDEST_WRITE_AGE = "oldest_write_age_seconds";
    /// 1 for the present state of backpressure and its reason. The worker writes freely (`open`), writes less
    /// (`throttled`) or does not write (`paused`).
    BACKPRESSURE = "backpressure_state" ["state", "reason"];
    /// Time spent in each state of backpressure.
    BACKPRESSURE_SECONDS = "backpressure_seconds_total" ["state", "reason"];
    /// How many writes backpressure allows at once.
    ALLOWED_WRITERS = "allowed_writers";
    /// The share of MongoDB's cache that is `used`, and that is `dirty`, which means not yet written to disk. Absent if
    /// the server does not tell.
    DATABASE_CACHE = "database_cache_ratio" ["part"];
    /// The `used` and `total` size of the disk that holds the database. Every worker reports the same disk, so never
    /// sum it. Absent if the server does not tell.
    DATABASE_DISK = "database_disk_bytes" ["part"];
    /// The disk space that this instance's collections and indexes take. Never sum it. Absent if the server does not
    /// tell.
    DATABASE_SIZE = "database_size_bytes";
    /// Always 1. The labels give the database's product and version.
    DATABASE_INFO = "database_info" ["product", "version"];
    /// 1 if the database offers a feature, such as `text_index`, and 0 if it does not.
    DATABASE_CAPABILITY = "database_capability" ["capability"];
    /// Always 1. The labels give this worker's version, where it keeps bodies, and its search engine.
    WORKER_INFO = "worker_info" ["version", "body_storage", "search_engine"];
    /// How long requests to Blob storage or S3 took.
    BLOB_REQUEST_DURATION = "blob_request_duration_seconds" ["operation"];
    /// Searches, by what answered them: the workers' index (`splits`), the database's index of ids (`ids`), its text
    /// index (`one_phase`), or that and the text index of bodies in Blob storage (`two_phases`).
    SEARCHES = "searches_total" ["method"];
    /// Attempts that failed and were tried again.
    RETRIES = "retries_total" ["component", "reason"];
    /// 1 while a component of the worker is failing for this reason.
    TROUBLE = "trouble" ["component", "reason"];
    /// How long API requests took.
    HTTP_REQUEST_DURATION = "http_request_duration_seconds" ["route", "status"];
}

/// The operator's own metrics.
pub mod operator {
    use super::Metric;

    metrics! {
        /// 1 in the operator that holds the Lease and does the work, 0 in one that stands by.
        LEADER = "operator_leader";
        /// 1 for each of the instance's conditions that is true, 0 for each that is false.
        CONDITION = "operator_instance_condition" ["namespace", "audit_instance", "condition"];
        /// The worker pods that should exist.
        DESIRED_REPLICAS = "operator_desired_replicas" ["namespace", "audit_instance"];
        /// The number of worker pods that the operator would choose. With `scaling.mode: External`, have your
        /// autoscaler follow it.
        RECOMMENDED_REPLICAS = "operator_recommended_replicas" ["namespace", "audit_instance"];
        /// 1 for the reason of the operator's latest decision on the number of pods.
        SCALING_REASON = "operator_scaling_reason" ["namespace", "audit_instance", "reason"];
    }
}
