name: ""
labels: {}
annotations: {}
networkPolicy:
  enabled: false
  apiFrom: []
  metricsFrom: []
spec:
  transport:
    type: RabbitMQ.QuorumConventionalRouting
    connectionStringSecretRef: {name: "", key: transport}
  database:
    connectionStringSecretRef: {name: "", key: database}
