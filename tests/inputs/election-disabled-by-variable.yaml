# It may hold a Lease, but a variable switches its election off.
{apiVersion: v1, kind: ServiceAccount, metadata: {name: spool}}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {name: spool}
rules:
  - {apiGroups: [example.com], resources: [widgets, widgets/status], verbs: [get, list, watch, update]}
  - {apiGroups: [coordination.k8s.io], resources: [leases], verbs: [get, create, update]}
---
{apiVersion: rbac.authorization.k8s.io/v1, kind: RoleBinding, metadata: {name: spool}, roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: spool}, subjects: [{kind: ServiceAccount, name: spool}]}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: spool}
spec:
  replicas: 1
  selector: {matchLabels: {app: spool}}
  template:
    metadata: {labels: {app: spool}}
    spec:
      serviceAccountName: spool
      containers: [{name: manager, image: spool, env: [{name: LEADER_ELECTION_DISABLE, value: "true"}]}]
