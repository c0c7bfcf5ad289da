{apiVersion: v1, kind: ServiceAccount, metadata: {name: rake}}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {name: rake}
rules:
  - {apiGroups: [example.com], resources: [widgets, widgets/status], verbs: [get, list, watch, update]}
  - {apiGroups: [coordination.k8s.io], resources: [leases], verbs: [get, create, update]}
---
{apiVersion: rbac.authorization.k8s.io/v1, kind: RoleBinding, metadata: {name: rake}, roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: rake}, subjects: [{kind: ServiceAccount, name: rake}]}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: rake}
spec:
  selector: {matchLabels: {app: rake{{ if .Values.next }}, part: manager{{ end }}}}
  template:
    metadata: {labels: {app: rake, part: manager}}
    spec: {serviceAccountName: rake, containers: [{name: manager, image: "localhost/busybox:test"}]}
