{apiVersion: v1, kind: ServiceAccount, metadata: {name: dial}}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {name: dial}
rules:
  - {apiGroups: [example.org], resources: [knobs], verbs: [get, list, watch, update]}
  - {apiGroups: [coordination.k8s.io], resources: [leases], verbs: [get, create, update]}
---
{apiVersion: rbac.authorization.k8s.io/v1, kind: RoleBinding, metadata: {name: dial}, roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: dial}, subjects: [{kind: ServiceAccount, name: dial}]}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: dial}
spec:
  selector: {matchLabels: {app: dial}}
  template:
    metadata: {labels: {app: dial}}
    spec: {serviceAccountName: dial, containers: [{name: manager, image: "localhost/busybox:test"}]}
---
# Source: dial/crds/knobs.yaml
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: knobs.example.org}
spec:
  group: example.org
  scope: Namespaced
  names: {kind: Knob, plural: knobs}
  versions: [{name: v1, served: true, storage: true, schema: {openAPIV3Schema: {type: object}}}]
