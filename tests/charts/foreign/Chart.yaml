apiVersion: v2
name: foreign
description: Runs a controller that knows nothing of truready, beside the sidecar
version: 0.3.0
dependencies:
  - {name: truready, version: 0.3.0, repository: "file://../truready"}
