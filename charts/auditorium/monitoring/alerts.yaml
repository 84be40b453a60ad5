# docs/runbook.md has the cause and the cure of each.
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
      - alert: AuditInstanceNotReady
        expr: max by (namespace, audit_instance) (auditorium_operator_instance_condition{condition="Ready"}) == 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.namespace }}/{{ $labels.audit_instance }} is not ready"
      - alert: AuditBacklogHigh
        expr: >-
          max by (namespace, audit_instance) (auditorium_queue_backlog_messages)
          > 1000 + 300 * sum by (namespace, audit_instance) (rate(auditorium_messages_stored_total[5m]))
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.namespace }}/{{ $labels.audit_instance }} is more than five minutes behind"
      - alert: AuditStorageSaturated
        expr: >-
          max by (namespace, audit_instance) (auditorium_operator_instance_condition{condition="StorageSaturated"}) == 1
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: "The database limits {{ $labels.namespace }}/{{ $labels.audit_instance }}"
      - alert: AuditScalingLimited
        expr: >-
          max by (namespace, audit_instance) (auditorium_operator_instance_condition{condition="ScalingLimited"}) == 1
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.namespace }}/{{ $labels.audit_instance }} needs more pods than it can have"
      - alert: AuditScalingBlind
        expr: >-
          max by (namespace, audit_instance) (auditorium_operator_scaling_reason{reason="MetricsUnavailable"}) == 1
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "The operator cannot read the metrics of {{ $labels.namespace }}/{{ $labels.audit_instance }}"
      - alert: AuditWorkerTrouble
        expr: max by (namespace, audit_instance, component, reason) (auditorium_trouble) == 1
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.namespace }}/{{ $labels.audit_instance }} has trouble: {{ $labels.component }} {{ $labels.reason }}"
      - alert: AuditFailedImports
        expr: sum by (namespace, audit_instance) (increase(auditorium_failed_imports_total[1h])) > 0
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.namespace }}/{{ $labels.audit_instance }} has set messages aside as failed imports"
      - alert: AuditSearchLagging
        expr: max by (namespace, audit_instance) (auditorium_index_lag_seconds) > 60
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "New messages of {{ $labels.namespace }}/{{ $labels.audit_instance }} take over a minute to become searchable"
      - alert: AuditOperatorDown
        expr: absent(auditorium_operator_leader == 1)
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "No Auditorium operator is at work"
