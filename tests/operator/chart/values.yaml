image: {repository: widget-operator, tag: latest, pullPolicy: IfNotPresent}
# /manager-truready is the build with the Go package.
program: /manager
replicas: 1
strategy: {}
podAnnotations: {}
resources: {}
lifecycle: {}
terminationGracePeriodSeconds: 10
extraArgs: []
# "0" turns the metrics off.
metricsAddress: ":8080"
# More flags, which it reads from a ConfigMap.
config: ""
env: []
# More rules for the operator's Role.
extraRules: []
statusVerbs: [update]

# Adds a pre-delete hook.
uninstallHook: false

group: example.com
crd:
  # When false, Helm leaves the cluster's CRD as it is, as it does with one in crds/.
  enabled: true
  # More properties for the schema of spec, in both versions.
  extraFields: {}

leaderElection:
  enabled: true
  # The release's name by default.
  leaseName: ""
  verbs: [get, list, watch, create, update, patch, delete]
  leaseDuration: 15s
  renewDeadline: 10s
  retryPeriod: 2s

# As PEM. The certificate is for RELEASE.NAMESPACE.svc.
tls: {ca: "", certificate: "", key: "", secretSuffix: ""}
validatePath: /validate

livenessProbe:
  httpGet: {path: /healthz, port: 8081}
  initialDelaySeconds: 15
  periodSeconds: 20
readinessProbe:
  httpGet: {path: /readyz, port: 8081}
  initialDelaySeconds: 5
  periodSeconds: 10
