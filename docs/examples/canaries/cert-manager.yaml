checks:
  - canary:
      apiVersion: cert-manager.io/v1
      kind: Certificate
      spec:
        secretName: truready-canary      # it stays, and each trial writes it anew
        commonName: "{canary}"
        issuerRef: {name: selfsigned}    # an Issuer of yours, in the pod's namespace
    expect: {"status.conditions[type=Ready].status": "True"}
    within: 30s
