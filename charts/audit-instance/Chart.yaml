apiVersion: v2
name: audit-instance
description: One AuditInstance. Install the auditorium chart first.
type: application
version: 0.1.0
appVersion: 0.1.0
kubeVersion: ">=1.30.0-0"
