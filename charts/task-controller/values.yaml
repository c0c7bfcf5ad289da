# One leads, and the others are warm standbys.
replicas: 1

image:
  # Where you have pushed Dockerfile.controller. Only a published chart has a default.
  repository: ""
  tag: 0.3.0
  # If set, it takes the tag's place.
  digest: ""
  pullPolicy: IfNotPresent
imagePullSecrets: []

# The Task API that this release speaks. A rollout stalls until it is served.
# crds/ defines example.com/v1; for another group, install a copy and pass --skip-crds.
api:
  group: example.com
  version: v1

# Where to run Tasks. Empty means everywhere, with a ClusterRole; a list needs only Roles.
namespaces: []

plugins:
  pod:
    enabled: true
    imagePullPolicy: IfNotPresent
    # Which pods to watch. It must match the ones that the plugin creates.
    selector: app.kubernetes.io/managed-by=task-controller
  grpc:
    enabled: false
    # HOST:PORT of a gRPC health server. The plugin refuses to load without one.
    target: ""

# beforeElection, or afterElection as some controllers do. Only a handover can then tell a bad
# plugin while the old pod is still there.
loadPlugins: beforeElection

# Options of the policy's lease check: handover (cooperative or forced), probation and grace.
leaseCheck: {}

election:
  leaseDuration: 15s
  renewDeadline: 10s
  retryPeriod: 2s

# Refuses Tasks that no enabled plugin can run.
webhook:
  enabled: false
  # A kubernetes.io/tls Secret for <name>.<namespace>.svc. It may arrive late, or change.
  secretName: task-controller-tls
  # The PEM of its CA. Leave it empty if an injector that the annotations ask for fills it in.
  caBundle: ""
  annotations: {}

rbac:
  # Namespaces of the list above in which somebody else grants the controller its Role.
  skipNamespaces: []

# Added to the policy that the chart writes.
extraChecks: []

# After this long, a stalled rollout is marked ProgressDeadlineExceeded.
progressDeadlineSeconds: 600

resources:
  requests: {cpu: 20m, memory: 128Mi}
  limits: {memory: 256Mi}
podAnnotations: {}
nodeSelector: {}
tolerations: []
affinity: {}

# See charts/truready/values.yaml.
truready:
  liveness:
    command: [truready-probe]
