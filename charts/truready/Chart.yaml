apiVersion: v2
name: truready
description: Named templates that add the truready sidecar to any chart's pod
type: library
version: 0.3.0
appVersion: 0.3.0
kubeVersion: ">=1.25.0-0"
