{{- if .Values.podMonitor.enabled }}
apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
metadata: {{- include "auditorium.metadata" (list . .Values.podMonitor.labels) | nindent 2 }}
spec:
  {{- if not .Values.namespaced }}
  namespaceSelector: {any: true}
  {{- end }}
  selector:
    matchExpressions:
      - {key: app.kubernetes.io/name, operator: In, values: [audit-operator, audit-worker]}
  podMetricsEndpoints:
    - port: metrics
      interval: {{ .Values.podMonitor.interval }}
      # The operator's series name the namespace of their instance, not its own.
      honorLabels: true
      relabelings:
        - sourceLabels: [__meta_kubernetes_pod_label_app_kubernetes_io_name, __meta_kubernetes_pod_label_app_kubernetes_io_instance]
          regex: audit-worker;(.+)
          targetLabel: audit_instance
{{- end }}
