image:
  repository: localhost/auditorium
  tag: dev
  pullPolicy: IfNotPresent
imagePullSecrets: []
crd:
  install: true
namespaced: false
replicas: 1
podMonitor:
  enabled: false
  interval: 30s
  labels: {}
alerts:
  enabled: false
  labels: {}
dashboard:
  enabled: false
  labels: {grafana_dashboard: "1"}
networkPolicy:
  enabled: false
  metricsFrom: []
logLevel: Information
resources:
  requests: {cpu: 10m, memory: 32Mi}
  limits: {memory: 128Mi}
podAnnotations: {}
podLabels: {}
nodeSelector: {}
tolerations: []
affinity: {}
priorityClassName: ""
