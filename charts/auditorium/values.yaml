# One image holds the operator and the worker. The default is the name that `make image` gives it.
image:
  repository: localhost/auditorium
  tag: dev
  pullPolicy: IfNotPresent

# Secrets to pull the image with, as [{name: ...}]. Each must exist in this namespace and in every instance's.
imagePullSecrets: []

crd:
  # Set to false if you apply crds/ yourself. Uninstalling the chart keeps the CRD either way.
  install: true

# The operator's: Debug, Information, Warning, Error or None.
logLevel: Information

# The rest is for the operator's pod.
resources:
  requests: {cpu: 10m, memory: 32Mi}
  limits: {memory: 128Mi}
podAnnotations: {}
podLabels: {}
nodeSelector: {}
tolerations: []
affinity: {}
priorityClassName: ""
