apiVersion: v2
name: task-controller
description: The reference controller, guarded by the truready sidecar
type: application
version: 0.3.0
appVersion: 0.3.0
kubeVersion: ">=1.25.0-0"
dependencies:
  - name: truready
    version: 0.3.0
    repository: file://../truready
