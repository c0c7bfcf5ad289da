apiVersion: v2
name: greeter
description: A small Python operator with the truready sidecar
version: 0.3.0
dependencies:
  - name: truready
    version: 0.3.0
    repository: file://../../../charts/truready
