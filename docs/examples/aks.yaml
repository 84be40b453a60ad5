# Service Bus, Azure DocumentDB and Blob storage, with a workload identity and no Secret. docs/sign-in.md has the steps.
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
    azure:
      clientId: CLIENT_ID
      tenantId: TENANT_ID
  transport:
    type: NetStandardAzureServiceBus
    connectionString: shop.servicebus.windows.net
    serviceControlQueue: Particular.ServiceControl
    # The Standard tier has 1,000 credits a second, which the endpoints need too.
    maxMessagesPerSecond: 400
  database:
    connectionString: mongodb+srv://shop.global.mongocluster.cosmos.azure.com/?tls=true&authMechanism=MONGODB-OIDC
  bodyStorage:
    type: Blob
    blob:
      connectionString: https://shop.blob.core.windows.net
      containerName: audit-bodies
