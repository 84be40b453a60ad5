# An HPA that follows the operator's recommendation. It needs an adapter that serves the metric, such as
# prometheus-adapter. `spec.replicas` is left out, so that applying this again does not reset it.
apiVersion: auditorium.dev/v1alpha1
kind: AuditInstance
metadata:
  name: billing-audit
spec:
  transport:
    type: RabbitMQ.QuorumConventionalRouting
    connectionStringSecretRef: {name: billing-audit, key: transport}
  database:
    connectionStringSecretRef: {name: billing-audit, key: database}
  scaling: {mode: External, maxReplicas: 8}
---
apiVersion: autoscaling/v2
kind: HorizontalPodAutoscaler
metadata:
  name: billing-audit
spec:
  scaleTargetRef: {apiVersion: auditorium.dev/v1alpha1, kind: AuditInstance, name: billing-audit}
  minReplicas: 1
  maxReplicas: 8
  metrics:
    - type: External
      external:
        metric:
          name: auditorium_operator_recommended_replicas
          selector:
            matchLabels: {audit_instance: billing-audit}
        target: {type: AverageValue, averageValue: 1}
  behavior:
    # The operator has waited already, and a trial that did not pay must be undone at once.
    scaleDown: {stabilizationWindowSeconds: 0}
