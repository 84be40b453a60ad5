# Two pods tuned for 5,000 messages a second, private certificate authorities, and queues that exist already.
apiVersion: auditorium.dev/v1alpha1
kind: AuditInstance
metadata:
  name: sales-audit
spec:
  instanceName: Sales.Audit
  targetMessageIngestionRate: 5000
  retention: 30d
  transport:
    type: RabbitMQ.QuorumConventionalRouting
    connectionStringSecretRef: {name: sales-audit, key: transport}
    auditQueue: sales.audit
    createQueues: false
    caSecretRef: {name: rabbitmq-ca}
    clientCertificateSecretRef: {name: sales-audit-client}
  database:
    connectionStringSecretRef: {name: sales-audit, key: database}
    name: sales-audit
    caSecretRef: {name: mongodb-ca, key: bundle.pem}
  bodyStorage:
    maxBodySize: 256Ki
  scaling: {minReplicas: 2, maxReplicas: 4}
  resources:
    requests: {cpu: 0.5, memory: 256Mi}
    limits: {memory: 512Mi}
