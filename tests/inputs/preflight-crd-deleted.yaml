{apiVersion: v1, kind: ServiceAccount, metadata: {name: bolt}}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {name: bolt}
rules:
  - {apiGroups: [example.com], resources: [widgets, widgets/status], verbs: [get, list, watch, update]}
  - {apiGroups: [coordination.k8s.io], resources: [leases], verbs: [get, create, update]}
---
{apiVersion: rbac.authorization.k8s.io/v1, kind: RoleBinding, metadata: {name: bolt}, roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: bolt}, subjects: [{kind: ServiceAccount, name: bolt}]}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: bolt}
spec:
  selector: {matchLabels: {app: bolt}}
  template:
    metadata: {labels: {app: bolt}}
    spec: {serviceAccountName: bolt, containers: [{name: manager, image: "localhost/busybox:test"}]}
# {{ if not .Values.next }}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: rivets.example.org}
spec:
  group: example.org
  scope: Namespaced
  names: {kind: Rivet, plural: rivets}
  versions: [{name: v1, served: true, storage: true, schema: {openAPIV3Schema: {type: object}}}]
# {{ end }}
