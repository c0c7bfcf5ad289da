{apiVersion: v1, kind: ServiceAccount, metadata: {name: gate}}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {name: gate}
rules:
  - {apiGroups: [example.com], resources: [widgets, widgets/status], verbs: [get, list, watch, update]}
  - {apiGroups: [coordination.k8s.io], resources: [leases], verbs: [get, create, update]}
---
{apiVersion: rbac.authorization.k8s.io/v1, kind: RoleBinding, metadata: {name: gate}, roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: gate}, subjects: [{kind: ServiceAccount, name: gate}]}
---
apiVersion: v1
kind: Service
metadata: {name: gate}
spec: {selector: {app: gate, version: "v{{ .Values.next | default 1 }}"}, ports: [{port: 443, targetPort: 9443}]}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
metadata: {name: latches}
webhooks:
  - {name: latches.example.org, admissionReviewVersions: [v1], sideEffects: None, rules: [], clientConfig: {service: {name: gate, namespace: "{{ .Release.Namespace }}"}}}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: gate}
spec:
  selector: {matchLabels: {app: gate}}
  template:
    metadata: {labels: {app: gate, version: "v{{ .Values.next | default 1 }}"}}
    spec: {serviceAccountName: gate, containers: [{name: manager, image: "localhost/busybox:test"}]}
