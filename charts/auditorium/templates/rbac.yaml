apiVersion: v1
kind: ServiceAccount
metadata:
  name: {{ include "auditorium.name" . }}
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "auditorium.labels" . | nindent 4 }}
---
# docs/install.md says why each right is needed.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ include "auditorium.name" . }}
  labels: {{- include "auditorium.labels" . | nindent 4 }}
rules:
  - apiGroups: [auditorium.dev]
    resources: [auditinstances]
    verbs: [list, watch]
  - apiGroups: [auditorium.dev]
    resources: [auditinstances/status]
    verbs: [patch]
  - apiGroups: [apps]
    resources: [deployments]
    verbs: [get, list, watch, create, patch, delete]
  - apiGroups: [""]
    resources: [services]
    verbs: [get, list, watch, create, patch]
  - apiGroups: [policy]
    resources: [poddisruptionbudgets]
    verbs: [get, list, watch, create, patch, delete]
  - apiGroups: [""]
    resources: [secrets]
    verbs: [get]
  - apiGroups: [events.k8s.io]
    resources: [events]
    verbs: [create]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: {{ include "auditorium.name" . }}
  labels: {{- include "auditorium.labels" . | nindent 4 }}
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: {{ include "auditorium.name" . }}
subjects:
  - kind: ServiceAccount
    name: {{ include "auditorium.name" . }}
    namespace: {{ .Release.Namespace | quote }}
