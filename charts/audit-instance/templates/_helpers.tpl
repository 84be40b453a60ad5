{{- define "audit-instance.name" -}}
{{ .Values.name | default .Release.Name }}
{{- end }}
