# {{ $ca := genCA "seal" 9 }}{{ $leaf := genSignedCert "seal" nil (list (printf "seal.%s.svc" .Release.Namespace)) 9 $ca }}
{apiVersion: v1, kind: ServiceAccount, metadata: {name: seal}}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {name: seal}
rules:
  - {apiGroups: [example.com], resources: [widgets, widgets/status], verbs: [get, list, watch, update]}
  - {apiGroups: [coordination.k8s.io], resources: [leases], verbs: [get, create, update]}
---
{apiVersion: rbac.authorization.k8s.io/v1, kind: RoleBinding, metadata: {name: seal}, roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: seal}, subjects: [{kind: ServiceAccount, name: seal}]}
---
{apiVersion: v1, kind: Secret, metadata: {name: seal}, data: {tls.crt: "{{ b64enc $leaf.Cert }}", tls.key: "{{ b64enc $leaf.Key }}"}}
---
{apiVersion: v1, kind: Service, metadata: {name: seal}, spec: {selector: {app: seal}, ports: [{port: 443, targetPort: 9443}]}}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
metadata: {name: stamps}
webhooks:
  - {name: stamps.example.org, admissionReviewVersions: [v1], sideEffects: None, rules: [],
     clientConfig: {caBundle: "{{ b64enc $ca.Cert }}", service: {name: seal, namespace: "{{ .Release.Namespace }}"}}}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: seal}
spec:
  selector: {matchLabels: {app: seal}}
  template:
    metadata: {labels: {app: seal}}
    spec:
      serviceAccountName: seal
      containers: [{name: manager, image: "localhost/busybox:test", volumeMounts: [{name: certs, mountPath: /certs}]}]
      volumes: [{name: certs, secret: {secretName: seal}}]
