{{- if .Values.dashboard.enabled }}
apiVersion: v1
kind: ConfigMap
metadata: {{- include "auditorium.metadata" (list . .Values.dashboard.labels) | nindent 2 }}
data:
  auditorium.json: {{ .Files.Get "monitoring/dashboard.json" | quote }}
{{- end }}
