# A controller with no election, whose every pod works from the moment that it starts.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: things.example.com}
spec:
  group: example.com
  scope: Namespaced
  names: {plural: things, kind: Thing}
  versions:
  - name: v1
    served: true
    storage: true
    subresources:
      status: {}
    schema:
      openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}
---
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
- apiGroups: [example.com]
  resources: [things]
  verbs: [get, list, watch, update]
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
  replicas: 1
  selector:
    matchLabels: {app.kubernetes.io/instance: op}
  template:
    metadata:
      labels: {app.kubernetes.io/instance: op}
    spec:
      serviceAccountName: op
      terminationGracePeriodSeconds: 1
      containers:
      - name: manager
        image: localhost/busybox:test
        command: [/bin/busybox, sh, -c, 'while :; do echo "$(/bin/busybox date +%T) reconciling as $RELEASE"; /bin/busybox sleep 5; done']
        env:
        - {name: RELEASE, value: "{{ .Values.release }}"}
