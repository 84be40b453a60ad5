# Generated from crds/src by `make generate`. Do not edit.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: auditinstances.auditorium.dev
spec:
  group: auditorium.dev
  names:
    kind: AuditInstance
    plural: auditinstances
    shortNames:
    - audit
    singular: auditinstance
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .status.conditions[?(@.type=="Ready")].status
      name: Ready
      type: string
    - jsonPath: .status.readyReplicas
      name: Replicas
      type: integer
    - jsonPath: .status.desiredReplicas
      name: Desired
      type: integer
    - jsonPath: .status.conditions[?(@.type=="Ready")].reason
      name: Reason
      type: string
    - jsonPath: .status.scaling.reason
      name: Scaling
      type: string
    - jsonPath: .status.conditions[?(@.type=="Degraded")].reason
      name: Trouble
      type: string
    - jsonPath: .status.ingestion.rate
      name: Rate
      type: integer
    - jsonPath: .status.ingestion.backlog
      name: Backlog
      type: integer
    - jsonPath: .status.ingestion.lastMessageTime
      name: Last-Message
      type: date
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: Worker pods that move NServiceBus audit messages from a queue into MongoDB, and serve them over HTTP.
        properties:
          spec:
            description: Which queue to drain, where to store its messages, and how fast.
            properties:
              api:
                default: {}
                description: 'The HTTP API: its pods, limits and security.'
                properties:
                  allowErasure:
                    description: If true, the API and the page may erase messages, and apply the retention to what is stored. Set `authentication.roleBasedAuthorization` too, so that only the role admin can. The default is false.
                    type: boolean
                  authentication:
                    description: If present, requests need an OpenID Connect bearer token.
                    properties:
                      audience:
                        description: The audience that a token must name, the same as the primary's.
                        maxLength: 255
                        type: string
                        x-kubernetes-validations:
                        - message: must not be empty
                          rule: self.trim() != ''
                      authority:
                        description: The URL of the token issuer, the same as the ServiceControl primary's.
                        type: string
                      caSecretRef:
                        description: The Secret key that holds the certificate authorities to trust for the issuer, as PEM.
                        properties:
                          key:
                            default: ca.crt
                            description: The key in that Secret.
                            maxLength: 253
                            type: string
                            x-kubernetes-validations:
                            - message: 'must be a key of a Secret: letters, digits, dashes, dots and underscores'
                              rule: self.matches('^[-._a-zA-Z0-9]+$')
                          name:
                            description: The name of a Secret in the instance's namespace.
                            maxLength: 253
                            type: string
                            x-kubernetes-validations:
                            - message: 'must be the name of a Secret: lower-case letters, digits, dashes and dots'
                              rule: self.matches('^[a-z0-9]([-a-z0-9]*[a-z0-9])?([.][a-z0-9]([-a-z0-9]*[a-z0-9])?)*$')
                        required:
                        - name
                        type: object
                      clientId:
                        description: The id of a public client at the issuer, with which the page signs people in. Its redirect URI is the page's address, followed by `signed-in`.
                        maxLength: 255
                        type: string
                        x-kubernetes-validations:
                        - message: must not be empty
                          rule: self.trim() != ''
                      requireHttpsMetadata:
                        description: If false, the issuer may use plain HTTP.
                        type: boolean
                      roleBasedAuthorization:
                        description: If true, reading needs the role reader, retrying or deleting failed imports needs writer or admin, and erasing needs admin. By default any valid token may do everything.
                        type: boolean
                      rolesClaim:
                        description: The token's claim that holds the roles, or a dotted path to it, such as `realm_access.roles`. The default is roles.
                        type: string
                      scopes:
                        description: The scopes that the page asks for, so that its token names the audience. The default is openid and profile.
                        items:
                          type: string
                        type: array
                      subjectIdClaim:
                        description: The claim that identifies the caller in the log. The default is sub.
                        type: string
                      subjectNameClaim:
                        description: The claim that names the caller in the log. The default is preferred_username.
                        type: string
                      validateAudience:
                        description: If false, a token may name any audience.
                        type: boolean
                      validateIssuer:
                        description: If false, a token may name any issuer.
                        type: boolean
                      validateLifetime:
                        description: If false, a token may have expired.
                        type: boolean
                    required:
                    - audience
                    - authority
                    type: object
                  cors:
                    description: Which sites may call the API from a browser. The default is any, or none if there is an `ingress` or an `httpRoute`.
                    properties:
                      allowedOrigins:
                        description: The origins that may call, such as https://pulse.example.com. An empty list allows none.
                        items:
                          type: string
                        type: array
                    type: object
                  forwardedHeaders:
                    description: Which callers may use X-Forwarded headers to give a request's original address, host and scheme, as a proxy does. By default, every caller may.
                    properties:
                      enabled:
                        description: If false, X-Forwarded headers are ignored.
                        type: boolean
                      knownProxies:
                        description: The addresses and networks of your proxies, such as 10.0.0.0/8. If present, X-Forwarded headers from anywhere else are ignored.
                        items:
                          type: string
                        type: array
                    type: object
                  httpRoute:
                    description: If present, an HTTPRoute of the Gateway API leads to the page and the API. Set `authentication` too.
                    properties:
                      gatewayRef:
                        description: The Gateway that the route attaches to.
                        properties:
                          name:
                            description: Its name.
                            maxLength: 253
                            type: string
                            x-kubernetes-validations:
                            - message: 'must be the name of a Gateway: lower-case letters, digits, dashes and dots'
                              rule: self.matches('^[a-z0-9]([-a-z0-9]*[a-z0-9])?([.][a-z0-9]([-a-z0-9]*[a-z0-9])?)*$')
                          namespace:
                            description: Its namespace. The default is the instance's.
                            maxLength: 253
                            type: string
                            x-kubernetes-validations:
                            - message: 'must be the name of a namespace: lower-case letters, digits, dashes and dots'
                              rule: self.matches('^[a-z0-9]([-a-z0-9]*[a-z0-9])?([.][a-z0-9]([-a-z0-9]*[a-z0-9])?)*$')
                          sectionName:
                            description: The name of one of its listeners. The default is all of them.
                            maxLength: 253
                            type: string
                            x-kubernetes-validations:
                            - message: 'must be the name of a listener: lower-case letters, digits, dashes and dots'
                              rule: self.matches('^[a-z0-9]([-a-z0-9]*[a-z0-9])?([.][a-z0-9]([-a-z0-9]*[a-z0-9])?)*$')
                        required:
                        - name
                        type: object
                      host:
                        description: The host name that people open, such as audit.example.com. The default is every name that the Gateway listens on.
                        maxLength: 255
                        type: string
                        x-kubernetes-validations:
                        - message: must not be empty
                          rule: self.trim() != ''
                    required:
                    - gatewayRef
                    type: object
                  ingress:
                    description: If present, an Ingress leads to the page and the API. Set `authentication` too.
                    properties:
                      annotations:
                        additionalProperties:
                          type: string
                        description: Annotations for the Ingress, such as cert-manager.io/cluster-issuer.
                        type: object
                      className:
                        description: One of the classes that `kubectl get ingressclasses` lists. The default is the cluster's default class.
                        maxLength: 253
                        type: string
                        x-kubernetes-validations:
                        - message: 'must be the name of a class: lower-case letters, digits, dashes and dots'
                          rule: self.matches('^[a-z0-9]([-a-z0-9]*[a-z0-9])?([.][a-z0-9]([-a-z0-9]*[a-z0-9])?)*$')
                      host:
                        description: The host name that people open, such as audit.example.com.
                        maxLength: 255
                        type: string
                        x-kubernetes-validations:
                        - message: must not be empty
                          rule: self.trim() != ''
                      tlsSecretRef:
                        description: A kubernetes.io/tls Secret with a certificate for the host. If present, the Ingress serves HTTPS.
                        properties:
                          name:
                            description: The name of a Secret in the instance's namespace.
                            maxLength: 253
                            type: string
                            x-kubernetes-validations:
                            - message: 'must be the name of a Secret: lower-case letters, digits, dashes and dots'
                              rule: self.matches('^[a-z0-9]([-a-z0-9]*[a-z0-9])?([.][a-z0-9]([-a-z0-9]*[a-z0-9])?)*$')
                        required:
                        - name
                        type: object
                    required:
                    - host
                    type: object
                  maxConcurrentQueries:
                    description: How many queries one pod runs at once. The default is 8. Must be 1 to 64.
                    format: int64
                    type: integer
                    x-kubernetes-validations:
                    - message: must be 1 to 64
                      rule: self >= 1 && self <= 64
                    maximum: 4294967295
                  pathPrefix:
                    description: A path such as /audit, under which the Ingress or the HTTPRoute has the page and the API. The pods answer both with it and without it.
                    type: string
                  queryTimeout:
                    description: How long a query may take before it is stopped, both in the worker and in the database. The default is 30s. Must be a duration from 100ms to 1h, such as 30s.
                    x-kubernetes-int-or-string: true
                    x-kubernetes-validations:
                    - message: must be a duration from 100ms to 1h, such as 30s
                      rule: 'type(self) == int ? self >= 1 : self.matches(''^[^-]*[1-9]'')'
                  replicas:
                    description: How many pods serve only the API, in a Deployment called NAME-api. If there are any, the Service leads only to them, so that queries do not slow the pods that ingest. The default is 0. Must be 0 to 100.
                    format: int64
                    type: integer
                    x-kubernetes-validations:
                    - message: must be 0 to 100
                      rule: self >= 0 && self <= 100
                    maximum: 4294967295
                  tls:
                    description: HTTPS, served by the pods or by a proxy in front of them.
                    properties:
                      hsts:
                        description: If present, answers over HTTPS have a Strict-Transport-Security header.
                        properties:
                          includeSubDomains:
                            description: Whether browsers must use HTTPS for subdomains too.
                            type: boolean
                          maxAgeSeconds:
                            description: For how many seconds browsers remember to use only HTTPS. The default is a year. Must be 0 to 4294967295.
                            format: int64
                            type: integer
                            x-kubernetes-validations:
                            - message: must be 0 to 4294967295
                              rule: self >= 0 && self <= 4294967295
                            maximum: 4294967295
                        type: object
                      redirectPort:
                        description: If present, a request that reached a proxy by plain HTTP is redirected to HTTPS on this port. Must be 1 to 65535.
                        format: int64
                        type: integer
                        x-kubernetes-validations:
                        - message: must be 1 to 65535
                          rule: self >= 1 && self <= 65535
                        maximum: 4294967295
                      secretRef:
                        description: A Secret with the keys `tls.crt` and `tls.key`. If present, the API's port serves HTTPS.
                        properties:
                          name:
                            description: The name of a Secret in the instance's namespace.
                            maxLength: 253
                            type: string
                            x-kubernetes-validations:
                            - message: 'must be the name of a Secret: lower-case letters, digits, dashes and dots'
                              rule: self.matches('^[a-z0-9]([-a-z0-9]*[a-z0-9])?([.][a-z0-9]([-a-z0-9]*[a-z0-9])?)*$')
                        required:
                        - name
                        type: object
                    type: object
                  traceUrl:
                    description: The address of a trace in your tracing tool, such as `https://jaeger.example.com/trace/{traceId}`. The page links each message's trace to it.
                    type: string
                  ui:
                    description: If false, the pods do not serve the page at `/`, on which people search and read messages. The default is true.
                    type: boolean
                type: object
              archive:
                description: When older messages are sealed into large segments, and where those are kept. It needs storage format 2 and the search engine Worker.
                properties:
                  after:
                    description: How long after it was ingested a message is sealed into a segment. The default is 1h. Must be a duration from 10s to 3650d, such as 1h.
                    x-kubernetes-int-or-string: true
                    x-kubernetes-validations:
                    - message: must be a duration from 10s to 3650d, such as 1h
                      rule: 'type(self) == int ? self >= 1 : self.matches(''^[^-]*[1-9]'')'
                  connectionString:
                    description: The connection string itself, in place of `connectionStringSecretRef`, such as `https://shop.blob.core.windows.net` or `Region=eu-west-1`. Must be free of passwords, keys and signatures, which belong in a Secret.
                    maxLength: 2048
                    type: string
                    x-kubernetes-validations:
                    - message: must not be empty
                      rule: self.trim() != ''
                    - message: must be free of passwords, keys and signatures, which belong in a Secret
                      rule: '!self.matches(''(?i)(password|pwd|psw|secret|secretvalue|signature|sig|account *key|access *key) *=|://[^/@]*:[^@]*@|session_token'')'
                  connectionStringSecretRef:
                    description: The Secret key that holds the connection string of Blob storage or S3. The default is that of `bodyStorage.blob`, if it is for the same type.
                    properties:
                      key:
                        description: The key in that Secret.
                        maxLength: 253
                        type: string
                        x-kubernetes-validations:
                        - message: 'must be a key of a Secret: letters, digits, dashes, dots and underscores'
                          rule: self.matches('^[-._a-zA-Z0-9]+$')
                      name:
                        description: The name of a Secret in the instance's namespace.
                        maxLength: 253
                        type: string
                        x-kubernetes-validations:
                        - message: 'must be the name of a Secret: lower-case letters, digits, dashes and dots'
                          rule: self.matches('^[a-z0-9]([-a-z0-9]*[a-z0-9])?([.][a-z0-9]([-a-z0-9]*[a-z0-9])?)*$')
                    required:
                    - key
                    - name
                    type: object
                  containerName:
                    description: The container or bucket for new segments, which is created if it is missing. The default is that of `bodyStorage.blob`, if it is of the same type. Otherwise it is message-bodies, but Amazon S3 needs a name of your own.
                    type: string
                  type:
                    default: Database
                    description: 'Where new segments go: into the database, into Azure Blob Storage, or into S3. Older segments stay readable when you change it, as long as their connection string stays, here or in `bodyStorage.blob`. Must be one of Database, Blob, S3, in any letter case.'
                    type: string
                type: object
                x-kubernetes-validations:
                - message: set either connectionStringSecretRef or connectionString, not both
                  rule: '!has(self.connectionString) || !has(self.connectionStringSecretRef)'
              backpressure:
                default: {}
                description: When workers write less, or pause, to let a struggling database recover.
                properties:
                  dirtyCachePercent:
                    description: A worker slows down when this percentage of MongoDB's cache holds changes that are not yet written to disk. The default is 18. Must be 1 to 100.
                    format: int64
                    type: integer
                    x-kubernetes-validations:
                    - message: must be 1 to 100
                      rule: self >= 1 && self <= 100
                    maximum: 4294967295
                  enabled:
                    description: If false, workers never slow down for the database's sake. The default is true.
                    type: boolean
                  writeLatency:
                    description: A worker slows down when its writes take this long. The default is 3s. Must be a duration from 10ms to 10m, such as 3s.
                    x-kubernetes-int-or-string: true
                    x-kubernetes-validations:
                    - message: must be a duration from 10ms to 10m, such as 3s
                      rule: 'type(self) == int ? self >= 1 : self.matches(''^[^-]*[1-9]'')'
                type: object
              bodyStorage:
                default:
                  type: Database
                  maxBodySize: 100Ki
                description: How message bodies are stored.
                properties:
                  blob:
                    description: The Azure Blob Storage container or the S3 bucket, which the types Blob and S3 need. If you change to another type, keep this until the last body there has expired.
                    properties:
                      connectionString:
                        description: The connection string itself, in place of `connectionStringSecretRef`, such as `https://shop.blob.core.windows.net` or `Region=eu-west-1`. Must be free of passwords, keys and signatures, which belong in a Secret.
                        maxLength: 2048
                        type: string
                        x-kubernetes-validations:
                        - message: must not be empty
                          rule: self.trim() != ''
                        - message: must be free of passwords, keys and signatures, which belong in a Secret
                          rule: '!self.matches(''(?i)(password|pwd|psw|secret|secretvalue|signature|sig|account *key|access *key) *=|://[^/@]*:[^@]*@|session_token'')'
                      connectionStringSecretRef:
                        description: 'The Secret key that holds the connection string: for Azure with an account key or a shared access signature, and for S3 with `AccessKeyId`, `SecretAccessKey`, and `Region` or `ServiceUrl`.'
                        properties:
                          key:
                            description: The key in that Secret.
                            maxLength: 253
                            type: string
                            x-kubernetes-validations:
                            - message: 'must be a key of a Secret: letters, digits, dashes, dots and underscores'
                              rule: self.matches('^[-._a-zA-Z0-9]+$')
                          name:
                            description: The name of a Secret in the instance's namespace.
                            maxLength: 253
                            type: string
                            x-kubernetes-validations:
                            - message: 'must be the name of a Secret: lower-case letters, digits, dashes and dots'
                              rule: self.matches('^[a-z0-9]([-a-z0-9]*[a-z0-9])?([.][a-z0-9]([-a-z0-9]*[a-z0-9])?)*$')
                        required:
                        - key
                        - name
                        type: object
                      containerName:
                        description: The container or bucket, which is created if it is missing. The default is message-bodies, but Amazon S3 needs a name of your own.
                        type: string
                    type: object
                    x-kubernetes-validations:
                    - message: set either connectionStringSecretRef or connectionString
                      rule: has(self.connectionString) != has(self.connectionStringSecretRef)
                  maxBodySize:
                    default: 100Ki
                    description: The largest body that is kept. A message with a larger one is stored without its body. Must be a number of bytes above zero, such as 102400 or 100Ki.
                    x-kubernetes-int-or-string: true
                    x-kubernetes-validations:
                    - message: must be a number of bytes above zero, such as 102400 or 100Ki
                      rule: 'type(self) == int ? self >= 1 : self.matches(''^[^-]*[1-9]'')'
                  type:
                    default: Database
                    description: 'Where the bodies of new messages go: into the database, into Azure Blob Storage, into S3, or nowhere. Bodies that are already stored stay readable when you change it, as long as `blob` stays. Must be one of None, Database, Blob, S3, in any letter case.'
                    type: string
                  writer:
                    description: How bodies are batched for upload to Blob storage or S3. A size that you set here replaces the one derived from `targetMessageIngestionRate`.
                    properties:
                      batchSize:
                        description: The most bodies in one blob. Must be 1 or more.
                        format: int64
                        type: integer
                        x-kubernetes-validations:
                        - message: must be 1 or more
                          rule: self >= 1
                        maximum: 4294967295
                      batchTimeout:
                        description: How long a body waits for its blob to fill. Must be a duration from 1ms to 1m, such as 500ms.
                        x-kubernetes-int-or-string: true
                        x-kubernetes-validations:
                        - message: must be a duration from 1ms to 1m, such as 500ms
                          rule: 'type(self) == int ? self >= 1 : self.matches(''^[^-]*[1-9]'')'
                      parallelWriters:
                        description: The most uploads that one pod has under way at once. Must be 1 or more.
                        format: int64
                        type: integer
                        x-kubernetes-validations:
                        - message: must be 1 or more
                          rule: self >= 1
                        maximum: 4294967295
                    type: object
                type: object
              database:
                description: The MongoDB database that holds the messages.
                properties:
                  caSecretRef:
                    description: The Secret key that holds the certificate authorities to trust for the database, as PEM. Setting it turns TLS on, and replaces any authorities that the URL names.
                    properties:
                      key:
                        default: ca.crt
                        description: The key in that Secret.
                        maxLength: 253
                        type: string
                        x-kubernetes-validations:
                        - message: 'must be a key of a Secret: letters, digits, dashes, dots and underscores'
                          rule: self.matches('^[-._a-zA-Z0-9]+$')
                      name:
                        description: The name of a Secret in the instance's namespace.
                        maxLength: 253
                        type: string
                        x-kubernetes-validations:
                        - message: 'must be the name of a Secret: lower-case letters, digits, dashes and dots'
                          rule: self.matches('^[a-z0-9]([-a-z0-9]*[a-z0-9])?([.][a-z0-9]([-a-z0-9]*[a-z0-9])?)*$')
                    required:
                    - name
                    type: object
                  connectionString:
                    description: The URL itself, in place of `connectionStringSecretRef`, such as one with `authMechanism=MONGODB-OIDC`. Must be free of passwords, keys and signatures, which belong in a Secret.
                    maxLength: 2048
                    type: string
                    x-kubernetes-validations:
                    - message: must not be empty
                      rule: self.trim() != ''
                    - message: must be free of passwords, keys and signatures, which belong in a Secret
                      rule: '!self.matches(''(?i)(password|pwd|psw|secret|secretvalue|signature|sig|account *key|access *key) *=|://[^/@]*:[^@]*@|session_token'')'
                  connectionStringSecretRef:
                    description: The Secret key that holds the MongoDB URL.
                    properties:
                      key:
                        description: The key in that Secret.
                        maxLength: 253
                        type: string
                        x-kubernetes-validations:
                        - message: 'must be a key of a Secret: letters, digits, dashes, dots and underscores'
                          rule: self.matches('^[-._a-zA-Z0-9]+$')
                      name:
                        description: The name of a Secret in the instance's namespace.
                        maxLength: 253
                        type: string
                        x-kubernetes-validations:
                        - message: 'must be the name of a Secret: lower-case letters, digits, dashes and dots'
                          rule: self.matches('^[a-z0-9]([-a-z0-9]*[a-z0-9])?([.][a-z0-9]([-a-z0-9]*[a-z0-9])?)*$')
                    required:
                    - key
                    - name
                    type: object
                  name:
                    description: The name of the database, which no other instance should use. The default is the name in the URL, or `audit` if the URL has none.
                    maxLength: 255
                    type: string
                    x-kubernetes-validations:
                    - message: must not be empty
                      rule: self.trim() != ''
                  product:
                    default: Auto
                    description: Which product the database is. Workers detect that, so set it only if `status.database` shows the wrong one. Must be one of Auto, MongoDBCommunity, MongoDBEnterprise, Atlas, AzureDocumentDB, AmazonDocumentDB, AmazonDocumentDBElastic, Unknown, in any letter case.
                    type: string
                  writeTimeout:
                    description: How long a write or an upload may take before it is tried again. The default is 60s. Must be a duration from 1s to 1h, such as 60s.
                    x-kubernetes-int-or-string: true
                    x-kubernetes-validations:
                    - message: must be a duration from 1s to 1h, such as 60s
                      rule: 'type(self) == int ? self >= 1 : self.matches(''^[^-]*[1-9]'')'
                type: object
                x-kubernetes-validations:
                - message: set either connectionStringSecretRef or connectionString
                  rule: has(self.connectionString) != has(self.connectionStringSecretRef)
              identity:
                description: Whom the workers sign in as, where a connection string holds no secret.
                properties:
                  aws:
                    description: An IAM role that trusts that ServiceAccount. With EKS Pod Identity, leave this out.
                    properties:
                      region:
                        description: The region in which the role is assumed, and in which SQS is used, such as eu-west-1.
                        maxLength: 255
                        type: string
                        x-kubernetes-validations:
                        - message: must not be empty
                          rule: self.trim() != ''
                      roleArn:
                        description: The role's ARN.
                        maxLength: 255
                        type: string
                        x-kubernetes-validations:
                        - message: must not be empty
                          rule: self.trim() != ''
                    required:
                    - region
                    - roleArn
                    type: object
                  azure:
                    description: A managed identity or an app registration in Microsoft Entra, with a federated credential for that ServiceAccount.
                    properties:
                      authorityHost:
                        description: Where tokens are issued, in a national cloud. The default is `https://login.microsoftonline.com`.
                        maxLength: 255
                        type: string
                        x-kubernetes-validations:
                        - message: must not be empty
                          rule: self.trim() != ''
                      clientId:
                        description: The identity's client id.
                        maxLength: 255
                        type: string
                        x-kubernetes-validations:
                        - message: must not be empty
                          rule: self.trim() != ''
                      tenantId:
                        description: The id of its tenant.
                        maxLength: 255
                        type: string
                        x-kubernetes-validations:
                        - message: must not be empty
                          rule: self.trim() != ''
                    required:
                    - clientId
                    - tenantId
                    type: object
                  serviceAccountName:
                    description: The ServiceAccount that the pods run as, in the instance's namespace. It needs no rights in Kubernetes.
                    maxLength: 253
                    type: string
                    x-kubernetes-validations:
                    - message: 'must be the name of a ServiceAccount: lower-case letters, digits, dashes and dots'
                      rule: self.matches('^[a-z0-9]([-a-z0-9]*[a-z0-9])?([.][a-z0-9]([-a-z0-9]*[a-z0-9])?)*$')
                required:
                - serviceAccountName
                type: object
              image:
                description: The workers' image. The default is the operator's own, so that upgrading the operator upgrades the workers.
                maxLength: 255
                type: string
                x-kubernetes-validations:
                - message: must not be empty
                  rule: self.trim() != ''
              import:
                description: If present, the workers copy the history of another audit instance, once.
                properties:
                  authorizationSecretRef:
                    description: The Secret key that holds a bearer token for it, or a whole `Authorization` header.
                    properties:
                      key:
                        description: The key in that Secret.
                        maxLength: 253
                        type: string
                        x-kubernetes-validations:
                        - message: 'must be a key of a Secret: letters, digits, dashes, dots and underscores'
                          rule: self.matches('^[-._a-zA-Z0-9]+$')
                      name:
                        description: The name of a Secret in the instance's namespace.
                        maxLength: 253
                        type: string
                        x-kubernetes-validations:
                        - message: 'must be the name of a Secret: lower-case letters, digits, dashes and dots'
                          rule: self.matches('^[a-z0-9]([-a-z0-9]*[a-z0-9])?([.][a-z0-9]([-a-z0-9]*[a-z0-9])?)*$')
                    required:
                    - key
                    - name
                    type: object
                  caSecretRef:
                    description: The Secret key that holds the certificate authorities to trust for it, as PEM.
                    properties:
                      key:
                        default: ca.crt
                        description: The key in that Secret.
                        maxLength: 253
                        type: string
                        x-kubernetes-validations:
                        - message: 'must be a key of a Secret: letters, digits, dashes, dots and underscores'
                          rule: self.matches('^[-._a-zA-Z0-9]+$')
                      name:
                        description: The name of a Secret in the instance's namespace.
                        maxLength: 253
                        type: string
                        x-kubernetes-validations:
                        - message: 'must be the name of a Secret: lower-case letters, digits, dashes and dots'
                          rule: self.matches('^[a-z0-9]([-a-z0-9]*[a-z0-9])?([.][a-z0-9]([-a-z0-9]*[a-z0-9])?)*$')
                    required:
                    - name
                    type: object
                  maxRequestsPerSecond:
                    description: The most requests a second that it gets. Each body takes one. The default is 200. Must be 1 or more.
                    format: int64
                    type: integer
                    x-kubernetes-validations:
                    - message: must be 1 or more
                      rule: self >= 1
                    maximum: 4294967295
                  repeat:
                    description: Any text or number, such as today's date. Each new value runs the import again, which stores nothing twice.
                    x-kubernetes-int-or-string: true
                  url:
                    description: The address of the audit instance itself, and not of the primary, such as `http://old-audit:44444`. Must be free of passwords, keys and signatures, which belong in a Secret.
                    maxLength: 2048
                    type: string
                    x-kubernetes-validations:
                    - message: must not be empty
                      rule: self.trim() != ''
                    - message: must be free of passwords, keys and signatures, which belong in a Secret
                      rule: '!self.matches(''(?i)(password|pwd|psw|secret|secretvalue|signature|sig|account *key|access *key) *=|://[^/@]*:[^@]*@|session_token'')'
                required:
                - url
                type: object
              ingestion:
                default: {}
                description: Whether workers take messages, and how they batch them. A size that you set here replaces the one derived from `targetMessageIngestionRate`.
                properties:
                  batchSize:
                    description: The most messages in one write. Must be 1 to 500.
                    format: int64
                    type: integer
                    x-kubernetes-validations:
                    - message: must be 1 to 500
                      rule: self >= 1 && self <= 500
                    maximum: 4294967295
                  batchTimeout:
                    description: How long a message waits for its batch to fill. Must be a duration from 10ms to 5s, such as 100ms or 00:00:00.1.
                    x-kubernetes-int-or-string: true
                    x-kubernetes-validations:
                    - message: must be a duration from 10ms to 5s, such as 100ms or 00:00:00.1
                      rule: 'type(self) == int ? self >= 1 : self.matches(''^[^-]*[1-9]'')'
                  enabled:
                    description: If false, workers take nothing from the queue and only serve the API. The default is true.
                    type: boolean
                  maxParallelWriters:
                    description: The most writes that one pod has under way at once. Must be 1 to 16.
                    format: int64
                    type: integer
                    x-kubernetes-validations:
                    - message: must be 1 to 16
                      rule: self >= 1 && self <= 16
                    maximum: 4294967295
                  maximumConcurrencyLevel:
                    description: The most messages that one pod may have received and not yet acknowledged. This is also called its window. Must be 1 or more.
                    format: int64
                    type: integer
                    x-kubernetes-validations:
                    - message: must be 1 or more
                      rule: self >= 1
                    maximum: 4294967295
                type: object
              instanceName:
                description: The name that the instance reports to ServiceControl, which no other instance may have. The default is the name of this resource.
                maxLength: 255
                type: string
                x-kubernetes-validations:
                - message: must not be empty
                  rule: self.trim() != ''
              logLevel:
                description: The least severe events that workers log. The default is Information. Must be one of Trace, Debug, Information, Warning, Error, Critical, None, in any letter case.
                type: string
              maxStorageSize:
                description: A cap on the size of all that is stored, such as 500Gi. Near it, the messages that were ingested first are deleted, whatever their retention. It needs a unit, 1Gi or more, storage format 2 and the search engine Worker.
                x-kubernetes-int-or-string: true
              podTemplate:
                description: '`metadata` and `spec` of a pod, merged into every worker pod. It can add and change fields, but not remove them. The container is called `worker`.'
                type: object
                x-kubernetes-preserve-unknown-fields: true
              replicas:
                default: 1
                description: The number of worker pods if `scaling.mode` is External; otherwise it is ignored. `kubectl scale`, an HPA and KEDA set it.
                format: int32
                type: integer
                x-kubernetes-validations:
                - message: must be 0 or more
                  rule: self >= 0
              resources:
                default: {}
                description: CPU and memory for each worker pod. If you set neither a request nor a limit for `cpu`, 100m is requested. If you set neither for `memory`, 128Mi is requested and 256Mi is the limit.
                properties:
                  limits:
                    additionalProperties:
                      x-kubernetes-preserve-unknown-fields: true
                    description: 'The most that the pod may use, such as `{cpu: 2, memory: 512Mi}`.'
                    type: object
                  requests:
                    additionalProperties:
                      x-kubernetes-preserve-unknown-fields: true
                    description: 'What the scheduler reserves, such as `{cpu: 500m, memory: 128Mi}`.'
                    type: object
                type: object
              retention:
                default: 7d
                description: How long a message is kept after it was ingested. A number without a unit means days. A change applies only to new messages, until `POST /api/retention/apply` applies it to the others. Must be a duration from 1h to 3650d, such as 12h, 7d, 1y or 7.00:00:00.
                x-kubernetes-int-or-string: true
                x-kubernetes-validations:
                - message: must be a duration from 1h to 3650d, such as 12h, 7d, 1y or 7.00:00:00
                  rule: 'type(self) == int ? self >= 1 : self.matches(''^[^-]*[1-9]'')'
              retentionRules:
                description: Other retentions for some message types and endpoints. The first rule that matches a message wins.
                items:
                  description: The retention of some messages. It needs `messageType`, `endpoint` or both.
                  properties:
                    endpoint:
                      description: The endpoint that processed the message, in any letter case. A `*` stands for any text.
                      type: string
                    messageType:
                      description: The short or the full name of any one of the message's types, in any letter case. A `*` stands for any text.
                      type: string
                    retention:
                      description: How long such a message is kept, from 1h to 10y. With 0s it is not stored at all.
                      x-kubernetes-int-or-string: true
                  required:
                  - retention
                  type: object
                maxItems: 100
                type: array
              scaling:
                default:
                  mode: Auto
                  minReplicas: 1
                  maxReplicas: 8
                  interval: 15s
                description: How the number of worker pods is chosen. Changing these fields restarts no pod.
                properties:
                  interval:
                    default: 15s
                    description: How often the operator reads the workers' metrics. It counts its waiting times in these intervals, so a shorter one makes all scaling faster. Must be a duration from 1s to 5m, such as 15s.
                    x-kubernetes-int-or-string: true
                    x-kubernetes-validations:
                    - message: must be a duration from 1s to 5m, such as 15s
                      rule: 'type(self) == int ? self >= 1 : self.matches(''^[^-]*[1-9]'')'
                  maxReplicas:
                    default: 8
                    description: The most pods that the operator chooses. Must be 1 or more.
                    format: int32
                    type: integer
                    x-kubernetes-validations:
                    - message: must be 1 or more
                      rule: self >= 1
                  maxWriteLatency:
                    description: No pod is added while writes take longer than this on average. The default is 1s. Must be a duration from 10ms to 10m, such as 1s.
                    x-kubernetes-int-or-string: true
                    x-kubernetes-validations:
                    - message: must be a duration from 10ms to 10m, such as 1s
                      rule: 'type(self) == int ? self >= 1 : self.matches(''^[^-]*[1-9]'')'
                  minReplicas:
                    default: 1
                    description: The fewest pods that the operator chooses, and the number that a new instance starts with. Must be 1 or more.
                    format: int32
                    type: integer
                    x-kubernetes-validations:
                    - message: must be 1 or more
                      rule: self >= 1
                  mode:
                    default: Auto
                    description: With Auto, the operator sets the number from the workers' metrics. With External, `replicas` sets it, and the operator only recommends one. Must be one of Auto, External, in any letter case.
                    type: string
                  scaleDownStabilization:
                    description: For how long fewer pods must have been enough before one is removed. The default is 20 times `interval`, which is 5m unless you change that. Must be a duration from 1s to 1d, such as 5m.
                    x-kubernetes-int-or-string: true
                    x-kubernetes-validations:
                    - message: must be a duration from 1s to 1d, such as 5m
                      rule: 'type(self) == int ? self >= 1 : self.matches(''^[^-]*[1-9]'')'
                type: object
                x-kubernetes-validations:
                - message: minReplicas must not be above maxReplicas
                  rule: self.minReplicas <= self.maxReplicas
              search:
                default:
                  engine: Worker
                  bodies: true
                description: How messages are made searchable.
                properties:
                  bodies:
                    default: true
                    description: Whether the bodies of new messages can be searched, as well as their headers.
                    type: boolean
                  cacheSize:
                    description: The memory in which each pod caches the Worker engine's index. It comes out of the pod's memory limit. The default is 48Mi with a limit of 256Mi, and grows with the limit. Must be a number of bytes above zero, such as 102400 or 100Ki.
                    x-kubernetes-int-or-string: true
                    x-kubernetes-validations:
                    - message: must be a number of bytes above zero, such as 102400 or 100Ki
                      rule: 'type(self) == int ? self >= 1 : self.matches(''^[^-]*[1-9]'')'
                  engine:
                    default: Worker
                    description: Which index answers lists and searches. With Worker, the workers build it. With Database, MongoDB does, at a much higher cost. With None, only ids can be searched. After a change, run `audit-worker --reindex` to make the stored messages findable. Must be one of Worker, Database, None, in any letter case.
                    type: string
                  rebuild:
                    description: Any text or number, such as today's date. Each new value rebuilds the search index once.
                    x-kubernetes-int-or-string: true
                  syntax:
                    description: With Query, ServicePulse's search box takes the query language. With Simple, which is the default, any one of the words must match, as in ServiceControl. Must be one of Simple, Query, in any letter case.
                    type: string
                type: object
              storageFormat:
                description: The format in which messages are stored. If it is not set, a new database gets the newest, and an existing one keeps its own. Raising it converts what is stored, and cannot be undone. Must be 1 to 2.
                format: int64
                type: integer
                x-kubernetes-validations:
                - message: must be 1 to 2
                  rule: self >= 1 && self <= 2
                - message: cannot be lowered, as what is stored is not converted back
                  rule: self >= oldSelf
                maximum: 4294967295
              suspend:
                default: false
                description: If true, no pod runs. Messages wait in the queue, and what is stored stays until it expires.
                type: boolean
              targetMessageIngestionRate:
                description: Your usual peak, in messages a second for the whole instance. The batch size, the number of writers and the concurrency are derived from it, and show in `status.tuning`. It is not a limit. Must be 1 or more.
                format: int64
                type: integer
                x-kubernetes-validations:
                - message: must be 1 or more
                  rule: self >= 1
                maximum: 4294967295
              transport:
                description: The queueing system that endpoints send their audit messages to.
                properties:
                  auditQueue:
                    default: audit
                    description: The queue that endpoints audit to.
                    maxLength: 255
                    type: string
                    x-kubernetes-validations:
                    - message: must not be empty
                      rule: self.trim() != ''
                  caSecretRef:
                    description: The Secret key that holds the certificate authorities to trust for the broker, as PEM. The default is the public ones.
                    properties:
                      key:
                        default: ca.crt
                        description: The key in that Secret.
                        maxLength: 253
                        type: string
                        x-kubernetes-validations:
                        - message: 'must be a key of a Secret: letters, digits, dashes, dots and underscores'
                          rule: self.matches('^[-._a-zA-Z0-9]+$')
                      name:
                        description: The name of a Secret in the instance's namespace.
                        maxLength: 253
                        type: string
                        x-kubernetes-validations:
                        - message: 'must be the name of a Secret: lower-case letters, digits, dashes and dots'
                          rule: self.matches('^[a-z0-9]([-a-z0-9]*[a-z0-9])?([.][a-z0-9]([-a-z0-9]*[a-z0-9])?)*$')
                    required:
                    - name
                    type: object
                  clientCertificateSecretRef:
                    description: A Secret with the certificate that workers show the broker, in the keys `tls.crt` and `tls.key`.
                    properties:
                      name:
                        description: The name of a Secret in the instance's namespace.
                        maxLength: 253
                        type: string
                        x-kubernetes-validations:
                        - message: 'must be the name of a Secret: lower-case letters, digits, dashes and dots'
                          rule: self.matches('^[a-z0-9]([-a-z0-9]*[a-z0-9])?([.][a-z0-9]([-a-z0-9]*[a-z0-9])?)*$')
                    required:
                    - name
                    type: object
                  connectionString:
                    description: The connection string itself, in place of `connectionStringSecretRef`, such as `shop.servicebus.windows.net`. Must be free of passwords, keys and signatures, which belong in a Secret.
                    maxLength: 2048
                    type: string
                    x-kubernetes-validations:
                    - message: must not be empty
                      rule: self.trim() != ''
                    - message: must be free of passwords, keys and signatures, which belong in a Secret
                      rule: '!self.matches(''(?i)(password|pwd|psw|secret|secretvalue|signature|sig|account *key|access *key) *=|://[^/@]*:[^@]*@|session_token'')'
                  connectionStringSecretRef:
                    description: The Secret key that holds the transport's connection string, as ServiceControl takes it.
                    properties:
                      key:
                        description: The key in that Secret.
                        maxLength: 253
                        type: string
                        x-kubernetes-validations:
                        - message: 'must be a key of a Secret: letters, digits, dashes, dots and underscores'
                          rule: self.matches('^[-._a-zA-Z0-9]+$')
                      name:
                        description: The name of a Secret in the instance's namespace.
                        maxLength: 253
                        type: string
                        x-kubernetes-validations:
                        - message: 'must be the name of a Secret: lower-case letters, digits, dashes and dots'
                          rule: self.matches('^[a-z0-9]([-a-z0-9]*[a-z0-9])?([.][a-z0-9]([-a-z0-9]*[a-z0-9])?)*$')
                    required:
                    - key
                    - name
                    type: object
                  createQueues:
                    default: true
                    description: Whether workers create the queues that they need. If false, they must exist already.
                    type: boolean
                  forwardTo:
                    description: If present, a copy of each stored message is sent on to this queue. Saga updates are not sent on.
                    maxLength: 255
                    type: string
                    x-kubernetes-validations:
                    - message: must not be empty
                      rule: self.trim() != ''
                  lease:
                    description: On PostgreSQL, SQS and Storage Queues, how long it takes until the messages of a worker that has died or hangs are given to another. The default is 1m. Must be a duration from 3s to 1h, such as 1m.
                    x-kubernetes-int-or-string: true
                    x-kubernetes-validations:
                    - message: must be a duration from 3s to 1h, such as 1m
                      rule: 'type(self) == int ? self >= 1 : self.matches(''^[^-]*[1-9]'')'
                  maxMessagesPerSecond:
                    description: The most messages a second that all workers take together. Use it to keep a backlog from using up a broker that the endpoints need too. Must be 1 or more.
                    format: int64
                    type: integer
                    x-kubernetes-validations:
                    - message: must be 1 or more
                      rule: self >= 1
                    maximum: 4294967295
                  serviceControlQueue:
                    description: The ServiceControl primary's queue, usually Particular.ServiceControl. If present, the primary is told of new endpoints and gets the custom checks.
                    maxLength: 255
                    type: string
                    x-kubernetes-validations:
                    - message: must not be empty
                      rule: self.trim() != ''
                  type:
                    description: The transport, and for RabbitMQ the topology, that the endpoints use. ServiceControl's older names for them work too. Must be one of RabbitMQ.QuorumConventionalRouting, RabbitMQ.QuorumDirectRouting, RabbitMQ.ClassicConventionalRouting, RabbitMQ.ClassicDirectRouting, NetStandardAzureServiceBus, SQLServer, PostgreSQL, AmazonSQS, AzureStorageQueue, LearningTransport, in any letter case.
                    maxLength: 255
                    type: string
                    x-kubernetes-validations:
                    - message: The endpoint-oriented topology of Service Bus is not supported; use one of RabbitMQ.QuorumConventionalRouting, RabbitMQ.QuorumDirectRouting, RabbitMQ.ClassicConventionalRouting, RabbitMQ.ClassicDirectRouting, NetStandardAzureServiceBus, SQLServer, PostgreSQL, AmazonSQS, AzureStorageQueue, LearningTransport
                      rule: '!self.matches(''(?i)endpointoriented'')'
                    - message: MSMQ is not supported; use one of RabbitMQ.QuorumConventionalRouting, RabbitMQ.QuorumDirectRouting, RabbitMQ.ClassicConventionalRouting, RabbitMQ.ClassicDirectRouting, NetStandardAzureServiceBus, SQLServer, PostgreSQL, AmazonSQS, AzureStorageQueue, LearningTransport
                      rule: '!self.matches(''(?i)msmq'')'
                    - message: IBM MQ is not supported; use one of RabbitMQ.QuorumConventionalRouting, RabbitMQ.QuorumDirectRouting, RabbitMQ.ClassicConventionalRouting, RabbitMQ.ClassicDirectRouting, NetStandardAzureServiceBus, SQLServer, PostgreSQL, AmazonSQS, AzureStorageQueue, LearningTransport
                      rule: '!self.matches(''(?i)ibmmq|ibm mq'')'
                    - message: must be one of RabbitMQ.QuorumConventionalRouting, RabbitMQ.QuorumDirectRouting, RabbitMQ.ClassicConventionalRouting, RabbitMQ.ClassicDirectRouting, NetStandardAzureServiceBus, SQLServer, PostgreSQL, AmazonSQS, AzureStorageQueue, LearningTransport, in any letter case
                      rule: self.contains(',') || self.trim().lowerAscii() in ['rabbitmq.quorumconventionalrouting', 'rabbitmq.quorumdirectrouting', 'rabbitmq.classicconventionalrouting', 'rabbitmq.classicdirectrouting', 'netstandardazureservicebus', 'sqlserver', 'postgresql', 'amazonsqs', 'azurestoragequeue', 'learningtransport', 'rabbitmq.conventionalrouting', 'rabbitmq.directrouting', 'rabbitmqquorumconventionalroutingtransportcustomization', 'rabbitmqquorumdirectroutingtransportcustomization', 'rabbitmqclassicconventionalroutingtransportcustomization', 'rabbitmqclassicdirectroutingtransportcustomization', 'rabbitmqconventionalroutingtransportcustomization', 'rabbitmqdirectroutingtransportcustomization', 'quorumconventialroutingtopologyrabbitmqtransport', 'quorumdirectroutingtopologyrabbitmqtransport', 'classicconventialroutingtopologyrabbitmqtransport', 'classicdirectroutingtopologyrabbitmqtransport', 'conventialroutingtopologyrabbitmqtransport', 'directroutingtopologyrabbitmqtransport', 'rabbitmqtransport', 'azureservicebus', 'azureservicebus.forwarding', 'asbstransportcustomization', 'azureservicebustransport', 'azure service bus', 'sqlservertransportcustomization', 'sqlservertransport', 'servicecontrolsqlservertransport', 'sql server', 'postgres', 'postgresqltransportcustomization', 'sqs', 'sqstransportcustomization', 'sqstransport', 'servicecontrolsqstransport', 'azurestoragequeues', 'asqtransportcustomization', 'azurestoragequeuetransport', 'servicecontrolazurestoragequeuetransport', 'learning', 'learningtransportcustomization'] || self.matches('(?i)endpointoriented|msmq|ibmmq|ibm mq')
                required:
                - type
                type: object
                x-kubernetes-validations:
                - message: set either connectionStringSecretRef or connectionString
                  rule: has(self.connectionString) != has(self.connectionStringSecretRef)
            required:
            - database
            - transport
            type: object
          status:
            description: What the operator last saw and did.
            properties:
              apiUrl:
                description: The address of the HTTP API inside the cluster.
                type: string
              conditions:
                description: '`Ready`, and while that is false, either `Reconciling` (wait) or `Stalled` (a person must act). `Degraded`, `Ingesting`, `ScalingActive`, `ScalingLimited` and `StorageSaturated` only inform. So do `Capped`, `Imported` and `RetentionOutdated`, which are there only when they apply.'
                items:
                  description: Condition contains details for one aspect of the current state of this API Resource.
                  properties:
                    lastTransitionTime:
                      description: lastTransitionTime is the last time the condition transitioned from one status to another. This should be when the underlying condition changed. If that is not known, then using the time when the API field changed is acceptable.
                      format: date-time
                      type: string
                    message:
                      description: message is a human readable message indicating details about the transition. This may be an empty string.
                      type: string
                    observedGeneration:
                      description: observedGeneration represents the .metadata.generation that the condition was set based upon. For instance, if .metadata.generation is currently 12, but the .status.conditions[x].observedGeneration is 9, the condition is out of date with respect to the current state of the instance.
                      format: int64
                      type: integer
                    reason:
                      description: reason contains a programmatic identifier indicating the reason for the condition's last transition. Producers of specific condition types may define expected values and meanings for this field, and whether the values are considered a guaranteed API. The value should be a CamelCase string. This field may not be empty.
                      type: string
                    status:
                      description: status of the condition, one of True, False, Unknown.
                      type: string
                    type:
                      description: type of condition in CamelCase or in foo.example.com/CamelCase.
                      type: string
                  required:
                  - lastTransitionTime
                  - message
                  - reason
                  - status
                  - type
                  type: object
                type: array
                x-kubernetes-list-map-keys:
                - type
                x-kubernetes-list-type: map
              database:
                description: The database, as the workers have detected it.
                properties:
                  product:
                    description: Its product, such as MongoDBCommunity.
                    type: string
                  version:
                    description: The version that it reports.
                    type: string
                required:
                - product
                - version
                type: object
              desiredReplicas:
                description: The worker pods that should exist.
                format: int32
                type: integer
              ingestion:
                description: How messages flow. It is brought up to date every four scaling intervals, which is a minute by default.
                properties:
                  backlog:
                    description: The messages that wait in the queue or in a worker. It is absent while it cannot be measured.
                    format: int64
                    type: integer
                  lastMessageTime:
                    description: When a worker was last seen to take a message from the queue. It is absent if none has come yet.
                    format: date-time
                    type: string
                  rate:
                    description: The messages stored in a second, rounded up. It is absent while it cannot be measured.
                    format: int64
                    type: integer
                type: object
              observedGeneration:
                default: -1
                description: The `metadata.generation` that this status describes, or -1 until the operator has seen the instance.
                format: int64
                type: integer
              readyReplicas:
                description: The worker pods that are ready.
                format: int32
                type: integer
              replicas:
                description: The worker pods that exist.
                format: int32
                type: integer
              scaling:
                description: Why the instance has this number of pods.
                properties:
                  lastScaleTime:
                    description: When the operator last changed the number of pods.
                    format: date-time
                    type: string
                  memory:
                    description: The operator's own notes, such as the database's usual write time, with which it carries on after a restart. Their form may change with any release.
                    type: string
                  message:
                    description: The reason as a sentence.
                    type: string
                  observedReplicas:
                    description: The `spec.replicas` that the operator last saw, so that it can warn of a change that it ignores.
                    format: int32
                    type: integer
                  reason:
                    description: Why the operator changed the number of pods, or did not, in one word, such as WorkersBusy.
                    type: string
                required:
                - message
                - reason
                type: object
              selector:
                description: The label selector of the worker pods, for an HPA.
                type: string
              tuning:
                description: The batch sizes and the concurrency that each worker runs with, whether you set them or they were derived.
                properties:
                  batchSize:
                    description: The most messages in one write.
                    format: int64
                    type: integer
                    maximum: 4294967295
                  batchTimeout:
                    description: How long a message waits for its batch to fill.
                    type: string
                  bodyWriter:
                    description: The sizes of uploads, if bodies go to Blob storage or S3.
                    properties:
                      batchSize:
                        description: The most bodies in one blob.
                        format: int64
                        type: integer
                        maximum: 4294967295
                      batchTimeout:
                        description: How long a body waits for its blob to fill.
                        type: string
                      parallelWriters:
                        description: The most uploads under way at once.
                        format: int64
                        type: integer
                        maximum: 4294967295
                    required:
                    - batchSize
                    - batchTimeout
                    - parallelWriters
                    type: object
                  maxParallelWriters:
                    description: The most writes under way at once.
                    format: int64
                    type: integer
                    maximum: 4294967295
                  maximumConcurrencyLevel:
                    description: The most messages received and not yet acknowledged.
                    format: int64
                    type: integer
                    maximum: 4294967295
                required:
                - batchSize
                - batchTimeout
                - maxParallelWriters
                - maximumConcurrencyLevel
                type: object
            type: object
            default:
              observedGeneration: -1
        required:
        - spec
        title: AuditInstance
        type: object
        x-kubernetes-validations:
        - rule: self.metadata.name.size() <= 63 && self.metadata.name.matches('^[a-z]([-a-z0-9]*[a-z0-9])?$')
          message: the name is also the Service's, so it must start with a letter and have at most 63 lower-case letters, digits and dashes
    served: true
    storage: true
    subresources:
      scale:
        labelSelectorPath: .status.selector
        specReplicasPath: .spec.replicas
        statusReplicasPath: .status.replicas
      status: {}
