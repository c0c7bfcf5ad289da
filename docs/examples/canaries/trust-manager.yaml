apiVersion: trust.cert-manager.io/v1alpha1
kind: Bundle
metadata:
  name: canary
spec:
  sources:
    - secret: {name: root-ca, key: ca.crt}    # a Secret of yours, in the trust namespace
  target:
    configMap: {key: ca.crt}
    namespaceSelector:                        # one namespace gets a ConfigMap for a moment
      matchLabels: {kubernetes.io/metadata.name: default}
