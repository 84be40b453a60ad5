//! The types of an instance's conditions, and how to read them from its status.

use auditorium_crds::AuditInstanceStatus;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Condition;

pub const READY: &str = "Ready";
pub const RECONCILING: &str = "Reconciling";
pub const STALLED: &str = "Stalled";

// These inform, and never change `Ready`.
pub const DEGRADED: &str = "Degraded";
pub const INGESTING: &str = "Ingesting";
pub const SCALING_ACTIVE: &str = "ScalingActive";
pub const SCALING_LIMITED: &str = "ScalingLimited";
pub const STORAGE_SATURATED: &str = "StorageSaturated";

// These inform too, and are there only when they apply.
pub const CAPPED: &str = "Capped";
pub const IMPORTED: &str = "Imported";
pub const RETENTION_OUTDATED: &str = "RetentionOutdated";

pub fn find<'a>(status: &'a AuditInstanceStatus, kind: &str) -> Option<&'a Condition> {
    status.conditions.iter().find(|condition| condition.type_ == kind)
}

pub fn is_ready_at(status: &AuditInstanceStatus, generation: i64) -> bool {
    status.observed_generation == generation && find(status, READY).is_some_and(|ready| ready.status == "True")
}

/// The troubles that `Degraded` lists, one to a line.
pub fn trouble_lines(status: &AuditInstanceStatus) -> &str {
    find(status, DEGRADED).filter(|it| it.status == "True").map_or("", |it| &it.message)
}
