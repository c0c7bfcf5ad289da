replicas: 2

# Limits the webhook to some namespaces. Pods must opt in by label all the same.
namespaceSelector: {}

# Fail: while the injector is down, pods that opted in are not created.
# Ignore: they are created without the sidecar, and so are unguarded.
failurePolicy: Fail
# How long the API server waits for the injector, from 1 to 30.
timeoutSeconds: 10

# No protected pod can start without the injector, so it must not be the one that waits for room.
# By default the chart makes a class of the highest priority that is not the system's.
priorityClassName: ""
# By default, over nodes and over zones, as far as the scheduler can.
topologySpreadConstraints: []
affinity: {}
podLabels: {}
podAnnotations: {}

certManager:
  # Without cert-manager, the first install makes a certificate for ten years, and upgrades keep it.
  enabled: false
  # By default, a self-signed CA of the chart's own.
  issuerRef: {}

resources:
  requests: {cpu: 10m, memory: 64Mi}
  limits: {memory: 192Mi}
imagePullSecrets: []
nodeSelector: {}
tolerations: []

# The injector's own sidecar; see charts/truready/values.yaml. Its image and mode are also those of
# the injector, and of the sidecars that it adds.
truready:
  liveness:
    command: [truready-probe]
