# The operator from its chart, and then the instances of a Kustomize overlay, from your copy of this repository.
apiVersion: source.toolkit.fluxcd.io/v1
kind: GitRepository
metadata: {name: auditorium, namespace: flux-system}
spec:
  url: https://git.example.com/auditorium.git
  ref: {branch: main}
  interval: 5m
---
apiVersion: kustomize.toolkit.fluxcd.io/v1
kind: Kustomization
metadata: {name: auditorium, namespace: flux-system}
spec:
  sourceRef: {kind: GitRepository, name: auditorium}
  path: docs/examples/gitops/flux/operator
  interval: 30m
  prune: true
  wait: true
---
apiVersion: kustomize.toolkit.fluxcd.io/v1
kind: Kustomization
metadata: {name: audit, namespace: flux-system}
spec:
  # The CRD comes with the operator.
  dependsOn: [{name: auditorium}]
  sourceRef: {kind: GitRepository, name: auditorium}
  path: docs/examples/gitops/kustomize/production
  targetNamespace: audit
  interval: 30m
  prune: true
  wait: true
  timeout: 10m
---
apiVersion: v1
kind: Namespace
metadata: {name: audit}
