# docs/runbook.md has the cause and the cure of each. The chart puts `alerts.runbookUrl` in place of that path.
groups:
  - name: auditorium
    rules:
      - alert: AuditIngestionStalled
        expr: >-
          max by (namespace, audit_instance) (auditorium_operator_instance_condition{condition="Ingesting"}) == 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.namespace }}/{{ $labels.audit_instance }} stores nothing, though messages wait"
          runbook_url: "docs/runbook.md#auditingestionstalled"
      - alert: AuditInstanceNotReady
        expr: max by (namespace, audit_instance) (auditorium_operator_instance_condition{condition="Ready"}) == 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.namespace }}/{{ $labels.audit_instance }} is not ready"
          runbook_url: "docs/runbook.md#auditinstancenotready"
      - alert: AuditBacklogHigh
        expr: >-
          max by (namespace, audit_instance) (auditorium_queue_backlog_messages)
          > 1000 + 300 * sum by (namespace, audit_instance) (rate(auditorium_messages_stored_total[5m]))
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.namespace }}/{{ $labels.audit_instance }} is more than five minutes behind"
          runbook_url: "docs/runbook.md#auditbackloghigh"
      - alert: AuditStorageSaturated
        expr: >-
          max by (namespace, audit_instance) (auditorium_operator_instance_condition{condition="StorageSaturated"}) == 1
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: "The database limits {{ $labels.namespace }}/{{ $labels.audit_instance }}"
          runbook_url: "docs/runbook.md#auditstoragesaturated"
      - alert: AuditScalingLimited
        expr: >-
          max by (namespace, audit_instance) (auditorium_operator_instance_condition{condition="ScalingLimited"}) == 1
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.namespace }}/{{ $labels.audit_instance }} needs more pods than it can have"
          runbook_url: "docs/runbook.md#auditscalinglimited"
      - alert: AuditScalingBlind
        expr: >-
          max by (namespace, audit_instance) (auditorium_operator_scaling_reason{reason="MetricsUnavailable"}) == 1
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "The operator cannot read the metrics of {{ $labels.namespace }}/{{ $labels.audit_instance }}"
          runbook_url: "docs/runbook.md#auditscalingblind"
      - alert: AuditWorkerTrouble
        expr: max by (namespace, audit_instance, component, reason) (auditorium_trouble) == 1
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.namespace }}/{{ $labels.audit_instance }} has trouble: {{ $labels.component }} {{ $labels.reason }}"
          runbook_url: "docs/runbook.md#auditworkertrouble"
      - alert: AuditInstanceDegraded
        expr: >-
          max by (namespace, audit_instance) (auditorium_operator_instance_condition{condition="Degraded"}) == 1
          unless on (namespace, audit_instance) auditorium_trouble == 1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.namespace }}/{{ $labels.audit_instance }} has trouble with its pods or its spec"
          runbook_url: "docs/runbook.md#auditinstancedegraded"
      - alert: AuditQueueSilent
        expr: >-
          sum by (namespace, audit_instance) (increase(auditorium_messages_received_total[5m])) == 0
          and on (namespace, audit_instance) auditorium_operator_instance_condition{condition="Ingesting"} == 1
        for: 1h
        labels: {severity: warning}
        annotations:
          summary: "No message has reached {{ $labels.namespace }}/{{ $labels.audit_instance }} for an hour"
          runbook_url: "docs/runbook.md#auditqueuesilent"
      - alert: AuditDatabaseDiskFilling
        expr: >-
          max by (namespace, audit_instance) (
            auditorium_database_disk_bytes{part="used"} / ignoring (part) auditorium_database_disk_bytes{part="total"}
          ) > 0.85
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "The disk of the database of {{ $labels.namespace }}/{{ $labels.audit_instance }} is over 85% full"
          runbook_url: "docs/runbook.md#auditdatabasediskfilling"
      - alert: AuditFailedImports
        expr: sum by (namespace, audit_instance) (increase(auditorium_failed_imports_total[1h])) > 0
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.namespace }}/{{ $labels.audit_instance }} has set messages aside as failed imports"
          runbook_url: "docs/runbook.md#auditfailedimports"
      - alert: AuditSearchLagging
        expr: max by (namespace, audit_instance) (auditorium_index_lag_seconds) > 60
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "New messages of {{ $labels.namespace }}/{{ $labels.audit_instance }} take over a minute to become searchable"
          runbook_url: "docs/runbook.md#auditsearchlagging"
      - alert: AuditSealingLagging
        expr: max by (namespace, audit_instance) (auditorium_archive_lag_seconds) > 3600
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: "Messages of {{ $labels.namespace }}/{{ $labels.audit_instance }} are sealed over an hour late"
          runbook_url: "docs/runbook.md#auditsealinglagging"
      - alert: AuditStorageCapped
        expr: max by (namespace, audit_instance) (auditorium_storage_capped) == 1
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.namespace }}/{{ $labels.audit_instance }} deletes messages before their retention has passed, to stay under its cap"
          runbook_url: "docs/runbook.md#auditstoragecapped"
      - alert: AuditOperatorDown
        expr: absent(auditorium_operator_leader == 1)
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "No Auditorium operator is at work"
          runbook_url: "docs/runbook.md#auditoperatordown"
