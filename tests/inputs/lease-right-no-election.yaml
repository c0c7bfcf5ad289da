# It may hold a Lease, but does not elect.
{apiVersion: v1, kind: ServiceAccount, metadata: {name: kiln}}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {name: kiln}
rules:
  - {apiGroups: [example.com], resources: [widgets, widgets/status], verbs: [get, list, watch, update]}
  - {apiGroups: [coordination.k8s.io], resources: [leases], verbs: [get, create, update]}
---
{apiVersion: rbac.authorization.k8s.io/v1, kind: RoleBinding, metadata: {name: kiln}, roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: kiln}, subjects: [{kind: ServiceAccount, name: kiln}]}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: kiln}
spec:
  replicas: 1  # the chart adds --leader-elect only on request, but always ships the Role for it
  selector: {matchLabels: {app: kiln}}
  template:
    metadata: {labels: {app: kiln}}
    spec:
      serviceAccountName: kiln
      containers:
        - name: manager
          image: localhost/widget-operator:test
          command: [/manager, --namespace=ns, --webhook-cert-path=/certs]
          ports: [{name: metrics, containerPort: 8080}]
          volumeMounts: [{name: certs, mountPath: /certs}]
      volumes: [{name: certs, secret: {secretName: certs}}]
