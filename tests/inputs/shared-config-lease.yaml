# Two workloads mount the config that names the Lease of one.
{apiVersion: v1, kind: ServiceAccount, metadata: {name: loom}}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {name: loom}
rules:
  - {apiGroups: [example.com], resources: [widgets, widgets/status], verbs: [get, list, watch, update]}
  - {apiGroups: [coordination.k8s.io], resources: [leases], verbs: [get, create, update]}
---
{apiVersion: rbac.authorization.k8s.io/v1, kind: RoleBinding, metadata: {name: loom}, roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: loom}, subjects: [{kind: ServiceAccount, name: loom}]}
---
{apiVersion: v1, kind: ConfigMap, metadata: {name: loom}, data: {loom.yaml: "engine: {leaderElection: {enabled: true, id: loom-leader}}"}}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: loom}
spec:
  selector: {matchLabels: {app: loom}}
  template:
    metadata: {labels: {app: loom}}
    spec:
      serviceAccountName: loom
      containers:
        - {name: engine, image: "localhost/widget-operator:test", command: [/manager, --namespace=ns, --webhook-cert-path=/certs, --leader-elect, --leader-election-id=loom-leader],
           volumeMounts: [{name: config, mountPath: /etc/loom}, {name: certs, mountPath: /certs}]}
      volumes: [{name: config, configMap: {name: loom}}, {name: certs, secret: {secretName: certs}}]
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: loom-hook}
spec:
  selector: {matchLabels: {app: loom-hook}}
  template:
    metadata: {labels: {app: loom-hook}}
    spec:  # never elects, and its account (default) has no right on Leases
      containers: [{name: hook, image: "localhost/busybox:test", volumeMounts: [{name: config, mountPath: /etc/loom}]}]
      volumes: [{name: config, configMap: {name: loom}}]
