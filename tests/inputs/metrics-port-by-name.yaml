# A port whose name suggests metrics, and which has none.
{apiVersion: v1, kind: ServiceAccount, metadata: {name: forge}}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {name: forge}
rules:
  - {apiGroups: [example.com], resources: [widgets, widgets/status], verbs: [get, list, watch, update]}
  - {apiGroups: [coordination.k8s.io], resources: [leases], verbs: [get, create, update]}
---
{apiVersion: rbac.authorization.k8s.io/v1, kind: RoleBinding, metadata: {name: forge}, roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: forge}, subjects: [{kind: ServiceAccount, name: forge}]}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: forge}
spec:
  selector: {matchLabels: {app: forge}}
  template:
    metadata: {labels: {app: forge}}
    spec:
      serviceAccountName: forge
      containers:
        - name: manager
          image: localhost/widget-operator:test
          command: [/manager, --namespace=ns, --webhook-cert-path=/certs, --leader-elect, --leader-election-id=forge]
          ports: [{name: metricsfeed, containerPort: 9443}]  # a TLS service for another component, not a Prometheus page
          readinessProbe: {httpGet: {path: /readyz, port: 8081}, timeoutSeconds: 5}
          volumeMounts: [{name: certs, mountPath: /certs}]
      volumes: [{name: certs, secret: {secretName: certs}}]
