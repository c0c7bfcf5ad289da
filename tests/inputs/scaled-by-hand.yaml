# A chart that sets no replicas, so that they are left to a person or an autoscaler.
apiVersion: v1
kind: ServiceAccount
metadata: {name: op}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {name: op}
rules:
- apiGroups: [coordination.k8s.io]
  resources: [leases]
  verbs: [get, create, update]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: op}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: op}
subjects:
- {kind: ServiceAccount, name: op}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: op}
spec:
  selector:
    matchLabels: {app: op}
  template:
    metadata:
      labels: {app: op}
    spec:
      serviceAccountName: op
      terminationGracePeriodSeconds: 1
      containers:
      - name: manager
        image: localhost/busybox:test
        command: [/bin/busybox, sh, -c, /bin/busybox sleep 9999, --]
        args: [--leader-elect, --leader-election-id=op]
