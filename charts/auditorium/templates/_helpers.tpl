{{/* Never the bare release name, which an AuditInstance in this namespace may want for its own Deployment. */}}
{{- define "auditorium.name" -}}
{{ .Release.Name }}-operator
{{- end }}

{{- define "auditorium.selectorLabels" -}}
app.kubernetes.io/name: audit-operator
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end }}

{{- define "auditorium.labels" -}}
{{ include "auditorium.selectorLabels" . }}
app.kubernetes.io/version: {{ .Chart.AppVersion | quote }}
app.kubernetes.io/managed-by: {{ .Release.Service }}
{{- end }}

{{/* A tag of digits only is a number to YAML, and would be printed as 2.0261225e+07. */}}
{{- define "auditorium.image" -}}
{{- $tag := required "image.tag is required" .Values.image.tag -}}
{{ required "image.repository is required" .Values.image.repository }}:{{ kindIs "string" $tag | ternary $tag (toJson $tag) }}
{{- end }}
