apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ include "auditorium.name" . }}
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "auditorium.labels" . | nindent 4 }}
spec:
  # Two operators of different versions would undo each other's work. Workers keep running while there is none.
  replicas: 1
  strategy: {type: Recreate}
  selector:
    matchLabels: {{- include "auditorium.selectorLabels" . | nindent 6 }}
  template:
    metadata:
      labels: {{- merge (include "auditorium.labels" . | fromYaml) (.Values.podLabels | default dict) | toYaml | nindent 8 }}
      {{- with .Values.podAnnotations }}
      annotations: {{- toYaml . | nindent 8 }}
      {{- end }}
    spec:
      serviceAccountName: {{ include "auditorium.name" . }}
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: operator
          image: {{ include "auditorium.image" . | quote }}
          imagePullPolicy: {{ .Values.image.pullPolicy }}
          command: [/usr/local/bin/audit-operator]
          args:
            - --worker-image={{ include "auditorium.image" . }}
            - --worker-image-pull-policy={{ .Values.image.pullPolicy }}
            {{- range .Values.imagePullSecrets }}
            - --worker-image-pull-secret={{ .name }}
            {{- end }}
            - --log-level={{ .Values.logLevel }}
          ports:
            - {name: probes, containerPort: 9090}
          readinessProbe:
            httpGet: {path: /readyz, port: probes}
            periodSeconds: 2
            timeoutSeconds: 5
          livenessProbe:
            httpGet: {path: /healthz, port: probes}
            timeoutSeconds: 5
            failureThreshold: 6
          resources: {{- toYaml .Values.resources | nindent 12 }}
          terminationMessagePolicy: FallbackToLogsOnError
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
      {{- range $field := list "imagePullSecrets" "nodeSelector" "tolerations" "affinity" "priorityClassName" }}
      {{- with get $.Values $field }}
      {{ $field }}: {{- toYaml . | nindent 8 }}
      {{- end }}
      {{- end }}
