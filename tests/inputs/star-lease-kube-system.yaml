# Its Lease is in kube-system, under one of two names.
{apiVersion: v1, kind: ServiceAccount, metadata: {name: wick}}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {name: wick-election, namespace: kube-system}
rules:
  - {apiGroups: [coordination.k8s.io], resources: [leases], resourceNames: [wick-leader, wick-leader-old], verbs: [get, update, patch]}
  - {apiGroups: [coordination.k8s.io], resources: [leases], verbs: [create]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: wick-election, namespace: kube-system}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: wick-election}
subjects: [{kind: ServiceAccount, name: wick, namespace: ns}]
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: wick}
spec:
  selector: {matchLabels: {app: wick}}
  template:
    metadata: {labels: {app: wick}}
    spec: {serviceAccountName: wick, containers: [{name: manager, image: wick, args: [--leader-election-namespace=kube-system]}]}
