{{- if .Values.networkPolicy.enabled }}
{{- $name := include "audit-instance.name" . }}
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: {{ $name | quote }}
  namespace: {{ .Release.Namespace | quote }}
spec:
  podSelector:
    matchLabels:
      app.kubernetes.io/name: audit-worker
      app.kubernetes.io/instance: {{ $name | quote }}
  policyTypes: [Ingress]
  ingress:
    - ports: [{port: metrics}]
      from:
        - namespaceSelector: {}
          podSelector:
            matchLabels: {app.kubernetes.io/name: audit-operator}
        {{- with .Values.networkPolicy.metricsFrom }}
        {{- toYaml . | nindent 8 }}
        {{- end }}
    {{- with .Values.networkPolicy.apiFrom }}
    - ports: [{port: api}]
      from: {{- toYaml . | nindent 8 }}
    {{- end }}
{{- end }}
