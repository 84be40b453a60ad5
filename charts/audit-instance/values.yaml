# The name of the AuditInstance, its Deployment and its Service. Empty means the release's name.
name: ""
labels: {}
annotations: {}

# Closes the workers to all but the operator and these lists of NetworkPolicy peers.
networkPolicy:
  enabled: false
  # Who may call the API, such as the ServiceControl primary.
  apiFrom: []
  # Who else may read the metrics, such as Prometheus.
  metricsFrom: []

# The AuditInstance's spec. It takes every field in docs/resource.md.
spec:
  # targetMessageIngestionRate: 2000
  transport:
    type: RabbitMQ.QuorumConventionalRouting
    # An empty Secret name, here and below, means the instance's name. A `connectionString` replaces the reference.
    connectionStringSecretRef: {name: "", key: transport}
  database:
    connectionStringSecretRef: {name: "", key: database}
