apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources: [../base, serviceaccount.yaml]
patches:
  - patch: |
      apiVersion: auditorium.dev/v1alpha1
      kind: AuditInstance
      metadata:
        name: audit
      spec:
        targetMessageIngestionRate: 5000
        retention: 30d
        scaling: {minReplicas: 2, maxReplicas: 12}
        podTemplate:
          spec:
            serviceAccountName: audit
            nodeSelector: {kubernetes.io/os: linux}
