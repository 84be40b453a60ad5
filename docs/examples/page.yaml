# An instance whose page colleagues open at https://audit.example.com, after signing in. ../page.md explains it.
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
  search:
    # ServicePulse's search box takes the query language too.
    syntax: Query
  api:
    ingress:
      host: audit.example.com
      className: traefik
      tlsSecretRef: {name: audit-example-com-tls}
    traceUrl: https://jaeger.example.com/trace/{traceId}
    authentication:
      # The same two as the primary has.
      authority: https://login.example.com/tenant
      audience: api://servicecontrol
      roleBasedAuthorization: true
      # A public client, with the redirect URI https://audit.example.com/signed-in.
      clientId: auditorium-page
      scopes: [openid, profile, api://servicecontrol/api.access]
