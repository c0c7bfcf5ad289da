# In the chart that uses this library, these values are under `truready:`.

# false leaves out the sidecar, its RBAC and the probes that point at it.
enabled: true

# The policy, as a mapping or as text. If set, it replaces the one that the chart passes.
policy:

# Report failures, but fail no probe.
observe: false

# With `handover: forced`, install the admission policy, which is cluster-wide. Set this to false
# if an administrator applies it, from `truready rbac`.
fence: true

# native: an init container that outlives the controller (Kubernetes 1.29 and later).
# classic: an ordinary container.
mode: native

image:
  # Where you have pushed Dockerfile.sidecar. Only a published chart has a default.
  repository: ""
  tag: 0.3.0
  # If set, it takes the tag's place.
  digest: ""
  pullPolicy: IfNotPresent

# text or json.
logFormat: text

liveness:
  # A command in the controller's image that fails only when the sidecar answers 503, such as
  # [truready-probe]. Without one, the probe is an httpGet that waits out 330 s of failures, so
  # that a sidecar in restart backoff cannot get the controller killed.
  command: []

# Objects of the Prometheus Operator, in a chart that includes truready.monitoring.
monitoring:
  podMonitor: false
  # They select by a label that the PodMonitor adds.
  alerts: false
  # By which Prometheus finds the two.
  labels: {}
  # Changes to single alerts. Each takes `for`, `severity` and `enabled`. CertificateExpiring also
  # takes `days`, and SidecarAbsent `window`. Example: {NoLeader: {for: 2m}}
  rules: {}

# In a chart that includes truready.networkPolicy: closes the sidecar's ports to other pods.
networkPolicy:
  enabled: false
  # Who may reach them all the same: Prometheus, and the API server for `status` and `explain`.
  from: []
  # Any NetworkPolicy closes all of a pod's ports, so this one opens the others to everyone. Set
  # this to false if other policies already select the pod.
  openOtherPorts: true

# From here on, `make charts` writes the defaults of `truready inject`.

# A restarting kubelet calls a failing pod Ready for some seconds.
minReadySeconds: 30

# The controller's gRPC health server.
controller: 127.0.0.1:15482

# The sidecar's. `grpc: 0` turns that one off.
ports:
  http: 15480
  grpc: 15481

resources:
  requests:
    cpu: 10m
    memory: 96Mi
  limits:
    memory: 192Mi

securityContext:
  runAsNonRoot: true
  readOnlyRootFilesystem: true
  allowPrivilegeEscalation: false
  capabilities:
    drop:
    - ALL
  seccompProfile:
    type: RuntimeDefault
