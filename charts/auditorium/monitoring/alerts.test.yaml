# For `promtool test rules`. Each alert is quiet just before it is due, and then fires.
rule_files: [alerts.yaml]
tests:
  - interval: 1m
    input_series:
      - series: 'auditorium_operator_instance_condition{namespace="shop",audit_instance="audit",condition="Ingesting"}'
        values: 1x10 0x60
    alert_rule_test:
      - {alertname: AuditIngestionStalled, eval_time: 12m}
      - alertname: AuditIngestionStalled
        eval_time: 14m
        exp_alerts:
          - exp_labels: {severity: critical, namespace: shop, audit_instance: audit}
            exp_annotations:
              summary: "shop/audit stores nothing, though messages wait"
              runbook_url: "docs/runbook.md#auditingestionstalled"
  - interval: 1m
    input_series:
      - series: 'auditorium_operator_instance_condition{namespace="shop",audit_instance="audit",condition="Ready"}'
        values: 1x10 0x60
    alert_rule_test:
      - {alertname: AuditInstanceNotReady, eval_time: 25m}
      - alertname: AuditInstanceNotReady
        eval_time: 27m
        exp_alerts:
          - exp_labels: {severity: warning, namespace: shop, audit_instance: audit}
            exp_annotations:
              summary: "shop/audit is not ready"
              runbook_url: "docs/runbook.md#auditinstancenotready"
  - interval: 1m
    input_series:
      - series: 'auditorium_queue_backlog_messages{namespace="shop",audit_instance="audit",pod="a"}'
        values: 5000x30 9000x60
      - series: 'auditorium_queue_backlog_messages{namespace="shop",audit_instance="audit",pod="b"}'
        values: 5000x30 9000x60
      - series: 'auditorium_messages_stored_total{namespace="shop",audit_instance="audit",pod="a"}'
        values: 0+600x90
      - series: 'auditorium_messages_stored_total{namespace="shop",audit_instance="audit",pod="b"}'
        values: 0+600x90
    alert_rule_test:
      - {alertname: AuditBacklogHigh, eval_time: 45m}
      - alertname: AuditBacklogHigh
        eval_time: 47m
        exp_alerts:
          - exp_labels: {severity: warning, namespace: shop, audit_instance: audit}
            exp_annotations:
              summary: "shop/audit is more than five minutes behind"
              runbook_url: "docs/runbook.md#auditbackloghigh"
  - interval: 1m
    input_series:
      - series: 'auditorium_operator_instance_condition{namespace="shop",audit_instance="audit",condition="StorageSaturated"}'
        values: 0x10 1x60
    alert_rule_test:
      - {alertname: AuditStorageSaturated, eval_time: 40m}
      - alertname: AuditStorageSaturated
        eval_time: 42m
        exp_alerts:
          - exp_labels: {severity: warning, namespace: shop, audit_instance: audit}
            exp_annotations:
              summary: "The database limits shop/audit"
              runbook_url: "docs/runbook.md#auditstoragesaturated"
  - interval: 1m
    input_series:
      - series: 'auditorium_operator_instance_condition{namespace="shop",audit_instance="audit",condition="ScalingLimited"}'
        values: 0x10 1x60
    alert_rule_test:
      - {alertname: AuditScalingLimited, eval_time: 40m}
      - alertname: AuditScalingLimited
        eval_time: 42m
        exp_alerts:
          - exp_labels: {severity: warning, namespace: shop, audit_instance: audit}
            exp_annotations:
              summary: "shop/audit needs more pods than it can have"
              runbook_url: "docs/runbook.md#auditscalinglimited"
  - interval: 1m
    input_series:
      - series: 'auditorium_operator_scaling_reason{namespace="shop",audit_instance="audit",reason="Steady"}'
        values: 1x20 stale
      - series: 'auditorium_operator_scaling_reason{namespace="shop",audit_instance="audit",reason="MetricsUnavailable"}'
        values: _x21 1x60
    alert_rule_test:
      - {alertname: AuditScalingBlind, eval_time: 30m}
      - alertname: AuditScalingBlind
        eval_time: 32m
        exp_alerts:
          - exp_labels: {severity: warning, namespace: shop, audit_instance: audit}
            exp_annotations:
              summary: "The operator cannot read the metrics of shop/audit"
              runbook_url: "docs/runbook.md#auditscalingblind"
  - interval: 1m
    input_series:
      - series: 'auditorium_trouble{namespace="shop",audit_instance="audit",component="Search",reason="Incomplete"}'
        values: 1x5 0x4 1x60
    alert_rule_test:
      - {alertname: AuditWorkerTrouble, eval_time: 20m}
      - alertname: AuditWorkerTrouble
        eval_time: 22m
        exp_alerts:
          - exp_labels: {severity: warning, namespace: shop, audit_instance: audit, component: Search, reason: Incomplete}
            exp_annotations:
              summary: "shop/audit has trouble: Search Incomplete"
              runbook_url: "docs/runbook.md#auditworkertrouble"
  - interval: 1m
    input_series:
      - series: 'auditorium_failed_imports_total{namespace="shop",audit_instance="audit",reason="Undecodable"}'
        values: 0x10 1x60
    alert_rule_test:
      - {alertname: AuditFailedImports, eval_time: 10m}
      - alertname: AuditFailedImports
        eval_time: 12m
        exp_alerts:
          - exp_labels: {severity: warning, namespace: shop, audit_instance: audit}
            exp_annotations:
              summary: "shop/audit has set messages aside as failed imports"
              runbook_url: "docs/runbook.md#auditfailedimports"
  - interval: 1m
    input_series:
      - series: 'auditorium_index_lag_seconds{namespace="shop",audit_instance="audit"}'
        values: 1x10 90x60
    alert_rule_test:
      - {alertname: AuditSearchLagging, eval_time: 20m}
      - alertname: AuditSearchLagging
        eval_time: 22m
        exp_alerts:
          - exp_labels: {severity: warning, namespace: shop, audit_instance: audit}
            exp_annotations:
              summary: "New messages of shop/audit take over a minute to become searchable"
              runbook_url: "docs/runbook.md#auditsearchlagging"
  - interval: 1m
    input_series:
      - series: 'auditorium_archive_lag_seconds{namespace="shop", audit_instance="audit", pod="a"}'
        values: 3000+60x60
    alert_rule_test:
      - {alertname: AuditSealingLagging, eval_time: 40m}
      - alertname: AuditSealingLagging
        eval_time: 42m
        exp_alerts:
          - exp_labels: {severity: warning, namespace: shop, audit_instance: audit}
            exp_annotations:
              summary: "Messages of shop/audit are sealed over an hour late"
              runbook_url: "docs/runbook.md#auditsealinglagging"
  - interval: 1m
    input_series:
      - series: 'auditorium_storage_capped{namespace="shop", audit_instance="audit", pod="a"}'
        values: 0x10 1x30
    alert_rule_test:
      - {alertname: AuditStorageCapped, eval_time: 20m}
      - alertname: AuditStorageCapped
        eval_time: 22m
        exp_alerts:
          - exp_labels: {severity: warning, namespace: shop, audit_instance: audit}
            exp_annotations:
              summary: "shop/audit deletes messages before their retention has passed, to stay under its cap"
              runbook_url: "docs/runbook.md#auditstoragecapped"
  - interval: 1m
    input_series:
      - series: 'auditorium_operator_leader{pod="a"}'
        values: 1x10 0x60
    alert_rule_test:
      - {alertname: AuditOperatorDown, eval_time: 20m}
      - alertname: AuditOperatorDown
        eval_time: 22m
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations:
              summary: "No Auditorium operator is at work"
              runbook_url: "docs/runbook.md#auditoperatordown"
  # The other instance has AuditWorkerTrouble instead.
  - interval: 1m
    input_series:
      - series: 'auditorium_operator_instance_condition{namespace="shop",audit_instance="audit",condition="Degraded"}'
        values: 0x10 1x60
      - series: 'auditorium_operator_instance_condition{namespace="shop",audit_instance="other",condition="Degraded"}'
        values: 0x10 1x60
      - series: 'auditorium_trouble{namespace="shop",audit_instance="other"}'
        values: 1x70
    alert_rule_test:
      - {alertname: AuditInstanceDegraded, eval_time: 15m}
      - alertname: AuditInstanceDegraded
        eval_time: 17m
        exp_alerts:
          - exp_labels: {severity: warning, namespace: shop, audit_instance: audit}
            exp_annotations:
              summary: "shop/audit has trouble with its pods or its spec"
              runbook_url: "docs/runbook.md#auditinstancedegraded"
  # The other instance does not ingest.
  - interval: 1m
    input_series:
      - series: 'auditorium_operator_instance_condition{namespace="shop",audit_instance="audit",condition="Ingesting"}'
        values: 1x90
      - series: 'auditorium_messages_received_total{namespace="shop",audit_instance="audit"}'
        values: 0+1x10 10x80
      - series: 'auditorium_messages_received_total{namespace="shop",audit_instance="other"}'
        values: 0x90
    alert_rule_test:
      - {alertname: AuditQueueSilent, eval_time: 72m}
      - alertname: AuditQueueSilent
        eval_time: 76m
        exp_alerts:
          - exp_labels: {severity: warning, namespace: shop, audit_instance: audit}
            exp_annotations:
              summary: "No message has reached shop/audit for an hour"
              runbook_url: "docs/runbook.md#auditqueuesilent"
  - interval: 1m
    input_series:
      - series: 'auditorium_database_disk_bytes{namespace="shop",audit_instance="audit",part="used"}'
        values: 80x10 90x60
      - series: 'auditorium_database_disk_bytes{namespace="shop",audit_instance="audit",part="total"}'
        values: 100x70
    alert_rule_test:
      - {alertname: AuditDatabaseDiskFilling, eval_time: 20m}
      - alertname: AuditDatabaseDiskFilling
        eval_time: 22m
        exp_alerts:
          - exp_labels: {severity: warning, namespace: shop, audit_instance: audit}
            exp_annotations:
              summary: "The disk of the database of shop/audit is over 85% full"
              runbook_url: "docs/runbook.md#auditdatabasediskfilling"
