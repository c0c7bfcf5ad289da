# One pod for each node, so the chart lets the old one go first.
{apiVersion: v1, kind: ServiceAccount, metadata: {name: vane}}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {name: vane}
rules:
  - {apiGroups: [example.com], resources: [widgets, widgets/status], verbs: [get, list, watch, update]}
  - {apiGroups: [coordination.k8s.io], resources: [leases], verbs: [get, create, update]}
---
{apiVersion: rbac.authorization.k8s.io/v1, kind: RoleBinding, metadata: {name: vane}, roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: vane}, subjects: [{kind: ServiceAccount, name: vane}]}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: vane}
spec:
  replicas: 1  # as many as there are nodes; the chart lets one go first for that reason
  strategy: {rollingUpdate: {maxUnavailable: 1}}
  selector: {matchLabels: {app: vane}}
  template:
    metadata: {labels: {app: vane}}
    spec:
      serviceAccountName: vane
      affinity: {podAntiAffinity: {requiredDuringSchedulingIgnoredDuringExecution: [{topologyKey: kubernetes.io/hostname, labelSelector: {matchLabels: {app: vane}}}]}}
      containers:
        - {name: manager, image: "localhost/widget-operator:test", command: [/manager, --namespace=ns, --webhook-cert-path=/certs, --leader-elect, --leader-election-id=vane],
           volumeMounts: [{name: certs, mountPath: /certs}]}
      volumes: [{name: certs, secret: {secretName: certs}}]
