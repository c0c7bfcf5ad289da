apiVersion: v2
name: truready-monitoring
description: One PodMonitor, the alerts and a dashboard, for every truready sidecar of a cluster
type: application
version: 0.3.0
appVersion: 0.3.0
kubeVersion: ">=1.25.0-0"
dependencies:
  - name: truready
    version: 0.3.0
    repository: file://../truready
