//! Each module's own configuration, so that none depends on the whole of the settings.

use super::Settings;
use crate::{api::InstanceSettings, outbox::OutboxSettings, pipeline::PipelineSettings, storage::StorageSettings};

impl Settings {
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
            archive: &self.archive,
            format: self.storage_format,
            rebuild: self.search_rebuild.as_deref(),
        }
    }
}
