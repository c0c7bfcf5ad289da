# One of its Roles exists only while the chart is being uninstalled.
{apiVersion: v1, kind: ServiceAccount, metadata: {name: sweep}}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {name: sweep}
rules:
  - {apiGroups: [example.com], resources: [widgets, widgets/status], verbs: [get, list, watch, update]}
---
{apiVersion: rbac.authorization.k8s.io/v1, kind: RoleBinding, metadata: {name: sweep}, roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: sweep}, subjects: [{kind: ServiceAccount, name: sweep}]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role  # exists only while the chart is being uninstalled
metadata: {name: sweep-cleanup, annotations: {helm.sh/hook: pre-delete}}
rules: [{apiGroups: [""], resources: [secrets], verbs: [delete]}]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: sweep-cleanup, annotations: {helm.sh/hook: pre-delete}}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: sweep-cleanup}
subjects: [{kind: ServiceAccount, name: sweep}]
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: sweep}
spec:
  selector: {matchLabels: {app: sweep}}
  template:
    metadata: {labels: {app: sweep}}
    spec: {serviceAccountName: sweep, containers: [{name: manager, image: "localhost/busybox:test"}]}
