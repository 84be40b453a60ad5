# The Secret comes from elsewhere, before or after.
apiVersion: auditorium.dev/v1alpha1
kind: AuditInstance
metadata:
  name: audit
spec:
  transport:
    type: RabbitMQ.QuorumConventionalRouting
    connectionStringSecretRef: {name: audit, key: transport}
  database:
    connectionStringSecretRef: {name: audit, key: database}
