# Its caBundle is a placeholder, which a post-install hook replaces.
{apiVersion: v1, kind: ServiceAccount, metadata: {name: hook}}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {name: hook}
rules:
  - {apiGroups: [example.com], resources: [widgets, widgets/status], verbs: [get, list, watch, update]}
---
{apiVersion: rbac.authorization.k8s.io/v1, kind: RoleBinding, metadata: {name: hook}, roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: hook}, subjects: [{kind: ServiceAccount, name: hook}]}
---
{apiVersion: v1, kind: Service, metadata: {name: hook}, spec: {selector: {app: hook}, ports: [{port: 443, targetPort: 9443}]}}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
metadata: {name: pegs}
webhooks:
  - {name: pegs.example.org, admissionReviewVersions: [v1], sideEffects: None, rules: [], clientConfig: {caBundle: Cg==, service: {name: hook, namespace: ns}}}
---
apiVersion: batch/v1
kind: Job  # stands for the job that writes the true caBundle
metadata: {name: fill-ca, annotations: {helm.sh/hook: "post-install,post-upgrade"}}
spec: {template: {spec: {restartPolicy: Never, containers: [{name: fill, image: "localhost/busybox:test", command: [/bin/busybox, "true"]}]}}}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: hook}
spec:
  selector: {matchLabels: {app: hook}}
  template:
    metadata: {labels: {app: hook}}
    spec:
      serviceAccountName: hook
      containers:
        - {name: manager, image: "localhost/widget-operator:test", command: [/manager, --namespace=ns, --webhook-cert-path=/certs],
           volumeMounts: [{name: certs, mountPath: /certs}]}
      volumes: [{name: certs, secret: {secretName: certs}}]
