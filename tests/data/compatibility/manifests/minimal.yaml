# The least that works. Put your own connection strings in the Secret.
apiVersion: v1
kind: Secret
metadata:
  name: audit
stringData:
  transport: amqp://audit:change-me@rabbitmq.messaging.svc
  database: mongodb://audit:change-me@mongodb.storage.svc/audit
---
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
