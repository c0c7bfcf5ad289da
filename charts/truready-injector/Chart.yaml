apiVersion: v2
name: truready-injector
description: An admission webhook that adds the truready sidecar to pods which opt in
type: application
version: 0.3.0
appVersion: 0.3.0
kubeVersion: ">=1.25.0-0"
dependencies:
  - name: truready
    version: 0.3.0
    repository: file://../truready
