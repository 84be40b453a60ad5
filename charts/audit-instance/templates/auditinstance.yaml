{{- range $key, $_ := omit .Values "name" "labels" "annotations" "networkPolicy" "spec" "global" "enabled" }}
{{- fail (printf "unknown value %q: the fields of the AuditInstance go under spec, as in spec.%s" $key $key) }}
{{- end }}
{{- $name := include "audit-instance.name" . }}
{{- $spec := deepCopy .Values.spec }}
{{- range list $spec.transport $spec.database }}
{{- if and .connectionString (not (.connectionStringSecretRef).name) }}
{{- $_ := unset . "connectionStringSecretRef" }}
{{- else }}
{{- $_ := set .connectionStringSecretRef "name" (.connectionStringSecretRef.name | default $name) }}
{{- end }}
{{- end }}
{{- $labels := dict "app.kubernetes.io/instance" .Release.Name "app.kubernetes.io/managed-by" .Release.Service -}}
apiVersion: auditorium.dev/v1alpha1
kind: AuditInstance
metadata:
  name: {{ $name | quote }}
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- merge $labels (.Values.labels | default dict) | toYaml | nindent 4 }}
  {{- with .Values.annotations }}
  annotations: {{- toYaml . | nindent 4 }}
  {{- end }}
spec: {{- toYaml $spec | nindent 2 }}
