{apiVersion: v1, kind: ServiceAccount, metadata: {name: plow}}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {name: plow}
rules:
  - {apiGroups: [example.com], resources: [widgets, widgets/status], verbs: [get, list, watch, update]}
  - {apiGroups: [coordination.k8s.io], resources: [leases], verbs: [get, create, update]}
---
{apiVersion: rbac.authorization.k8s.io/v1, kind: RoleBinding, metadata: {name: plow}, roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: plow}, subjects: [{kind: ServiceAccount, name: plow}]}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: "plow{{ if .Values.next }}-manager{{ end }}"}
spec:
  selector: {matchLabels: {app: plow}}
  template:
    metadata: {labels: {app: plow}}
    spec: {serviceAccountName: plow, containers: [{name: manager, image: "localhost/busybox:test"}]}
