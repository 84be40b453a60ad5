//! Each module's own configuration, so that none depends on the whole of the settings.

use super::Settings;
use crate::{api::InstanceSettings, outbox::OutboxSettings, pipeline::PipelineSettings, storage::StorageSettings};

impl Settings {
    pub(crate) fn erasure_warning(&self) -> Option<String> {
        let has_roles = self.api.authentication.as_ref().is_some_and(|it| it.roles.is_some());
        let warning =
            "anyone who can use the API can erase messages; turn on Authentication.RoleBasedAuthorizationEnabled";
        (self.allows_erasure && !has_roles).then(|| warning.into())
    }

    pub(crate) fn for_api(&self) -> InstanceSettings {
        InstanceSettings {
            name: self.instance_name.clone(),
            log_level: self.log_level,
            keeping: self.keeping,
            search_engine: self.search.engine,
            transport_type: self.queues.transport_type,
            audit_queue: self.queues.audit.clone(),
            audit_log_queue: self.queues.audit_log.clone(),
            forwards: self.queues.forwards,
            allows_erasure: self.allows_erasure,
            searches_bodies: self.search.bodies,
        }
    }

    pub(crate) fn for_pipeline(&self) -> PipelineSettings {
        let Self { tuning, backpressure, keeping, .. } = *self;
        PipelineSettings {
            queue: self.queues.audit.clone(),
            max_rate: self.queues.max_rate,
            tuning,
            backpressure,
            keeping,
        }
    }

    pub(crate) fn for_outbox(&self) -> OutboxSettings<'_> {
        OutboxSettings {
            instance_name: &self.instance_name,
            log_queue: self.queues.forwards.then_some(&self.queues.audit_log),
            primary: self.queues.primary.as_deref(),
            least_free_disk: self.least_free_disk,
        }
    }

    pub(crate) fn for_storage(&self) -> StorageSettings<'_> {
        StorageSettings {
            instance_id: &self.instance_id,
            ingests: self.queues.ingests,
            database: &self.database,
            search: self.search,
            blob_container: self.body_container.as_ref().map(|container| container.name.as_str()),
            retention: self.keeping.retention,
            rules: &self.retention_rules,
            cap: self.max_storage_size,
            archive: &self.archive,
            format: self.storage_format,
            rebuild: self.search_rebuild.as_deref(),
        }
    }
}
