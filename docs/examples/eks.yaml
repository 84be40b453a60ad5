# SQS and Amazon DocumentDB, with an IAM role and no password. docs/sign-in.md has the steps.
apiVersion: v1
kind: ServiceAccount
metadata:
  name: audit
---
apiVersion: auditorium.dev/v1alpha1
kind: AuditInstance
metadata:
  name: audit
spec:
  identity:
    serviceAccountName: audit
    aws:
      roleArn: arn:aws:iam::111122223333:role/audit
      region: eu-west-1
  transport:
    type: AmazonSQS
    connectionString: Region=eu-west-1
    serviceControlQueue: Particular.ServiceControl
    createQueues: false
  database:
    connectionString: mongodb://shop.cluster-example.eu-west-1.docdb.amazonaws.com/audit?tls=true&replicaSet=rs0&authMechanism=MONGODB-AWS&authSource=%24external
    caSecretRef: {name: amazon-authorities}
