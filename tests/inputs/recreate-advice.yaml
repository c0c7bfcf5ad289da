# It does not elect, and relies on Recreate.
{apiVersion: v1, kind: ServiceAccount, metadata: {name: awl}}
---
{apiVersion: rbac.authorization.k8s.io/v1, kind: Role, metadata: {name: awl}, rules: [{apiGroups: [""], resources: [secrets], verbs: [list, watch, update]}]}
---
{apiVersion: rbac.authorization.k8s.io/v1, kind: RoleBinding, metadata: {name: awl}, roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: awl}, subjects: [{kind: ServiceAccount, name: awl}]}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: awl}
spec:
  strategy: {type: Recreate}  # it has no election, so two must never run at once
  selector: {matchLabels: {app: awl}}
  template:
    metadata: {labels: {app: awl}}
    spec: {serviceAccountName: awl, containers: [{name: manager, image: awl}]}
