apiVersion: cert-manager.io/v1
kind: Certificate
metadata:
  name: canary
spec:
  secretName: truready-canary      # this Secret stays, and each trial writes it anew
  commonName: "{canary}"
  issuerRef: {name: selfsigned}    # an Issuer of yours, in the operator's namespace
