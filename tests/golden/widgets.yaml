# A rendered chart, written as people write them.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: widgets.example.com}
spec:
  group: example.com
  names: {kind: Widget, plural: widgets}
  scope: Namespaced
  versions:
    - {name: v1beta1, served: true, storage: false}
    - {name: v1, served: true, storage: true}
---
---
kind: Role
apiVersion: rbac.authorization.k8s.io/v1
metadata: {name: widgets, namespace: shop}
rules:
- {apiGroups: [example.com], resources: [widgets, widgets/status], verbs: [list, patch]}
- {apiGroups: [""], resources: [secrets], resourceNames: [tls], verbs: [get]}
---
kind: ClusterRole
apiVersion: rbac.authorization.k8s.io/v1
metadata: {name: widgets-lock}
rules:
- {apiGroups: [coordination.k8s.io], resources: [leases], resourceNames: [widgets-lock], verbs: [update]}
---
kind: RoleBinding
apiVersion: rbac.authorization.k8s.io/v1
metadata: {name: widgets-lock, namespace: kube-system}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: widgets-lock}
subjects: [{kind: ServiceAccount, name: widgets, namespace: shop}]
---
apiVersion: v1
kind: ConfigMap
metadata: {name: widgets, namespace: shop}
data:
  widgets.yaml: |
    leaderElection: {enabled: true}
---
kind: RoleBinding
apiVersion: rbac.authorization.k8s.io/v1
metadata: {name: widgets, namespace: shop}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: widgets}
subjects: [{kind: ServiceAccount, name: widgets, namespace: shop}]
--- # the controller — with a comment that is not ASCII
apiVersion: apps/v1
kind: Deployment
metadata:
  name: widgets
  namespace: shop
  annotations:   # none yet
spec:
  selector:
    matchLabels: &labels
      app: widgets
  someFutureField: on
  template:
    metadata:
      labels: *labels
      annotations:
        prometheus.io/port: '9402'
    spec:
      serviceAccountName: widgets
      containers:
      - name: manager
        image: ${IMAGE}
        args: [--leader-election-id, widgets-lock, "--leader-election-namespace=$(LOCKS)"]
        env:
          - name: LOCKS
            value: kube-system  # shared
        ports:
          - {name: health, containerPort: 8081}
          - {name: hook, containerPort: 9443}
        livenessProbe:  # over TLS
          httpGet:
            scheme: HTTPS
            port: health
            path: hc?x=1
            httpHeaders: [{name: X-Probe, value: "yes"}]
        securityContext:
          runAsNonRoot: true
          allowPrivilegeEscalation: false
          capabilities: {drop: [ALL]}
          seccompProfile: {type: RuntimeDefault}
        volumeMounts:
        - name: "config"
          mountPath: /etc/widgets

      # Mounted above.
      volumes:
      - name: config
        configMap:
          name: widgets
          defaultMode: 0440
# The end of the controller.
---
apiVersion: v1
kind: Service
metadata: {name: hook, namespace: shop}
spec: {selector: {app: widgets}, ports: [{port: 443, targetPort: hook}]}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
metadata: {name: widgets}
webhooks:
  - {name: a.example.com, clientConfig: {service: {name: hook, namespace: shop}}}
---
apiVersion: batch/v1
kind: Job
metadata: {name: migrate, namespace: shop}
spec: {template: {spec: {restartPolicy: Never, containers: [{name: job, image: job}]}}}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: smoke, namespace: shop, annotations: {helm.sh/hook: test}}
spec: {template: {spec: {containers: [{name: smoke, image: smoke}]}}}
