apiVersion: v2
name: auditorium
description: The operator that runs NServiceBus audit ingestion on MongoDB, and its AuditInstance CRD
type: application
version: 0.1.0
appVersion: 0.1.0
kubeVersion: ">=1.30.0-0"
