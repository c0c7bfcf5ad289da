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
  annotations:
    truready.dev/injected: "{\"format\":1,\"namespace\":\"shop\",\"observe\":false,\"undo\":[{\"at\":[\"spec\",\"minReadySeconds\"]},{\"at\":[\"spec\",\"template\",\"spec\",\"containers\",{\"name\":\"manager\"},\"env\",{\"name\":\"TRUREADY_CONTROLLER\"}]},{\"at\":[\"spec\",\"template\",\"spec\",\"containers\",{\"name\":\"manager\"},\"env\",{\"name\":\"TRUREADY_HTTP\"}]},{\"at\":[\"spec\",\"template\",\"spec\",\"containers\",{\"name\":\"manager\"},\"env\",{\"name\":\"TRUREADY_POD_NAME\"}]},{\"at\":[\"spec\",\"template\",\"spec\",\"containers\",{\"name\":\"manager\"},\"livenessProbe\"],\"value\":{\"httpGet\":{\"scheme\":\"HTTPS\",\"port\":\"health\",\"path\":\"hc?x=1\",\"httpHeaders\":[{\"name\":\"X-Probe\",\"value\":\"yes\"}]}},\"text\":\"  # over TLS\\n          httpGet:\\n            scheme: HTTPS\\n            port: health\\n            path: hc?x=1\\n            httpHeaders: [{name: X-Probe, value: \\\"yes\\\"}]\"},{\"at\":[\"spec\",\"template\",\"spec\",\"volumes\",{\"name\":\"truready-suspend\"}]},{\"at\":[\"spec\",\"template\",\"spec\",\"initContainers\"],\"ifEmpty\":true},{\"at\":[\"spec\",\"template\",\"spec\",\"initContainers\",{\"name\":\"truready\"}]},{\"at\":[\"spec\",\"template\",\"spec\",\"volumes\",{\"name\":\"config\"},\"configMap\",\"name\"],\"value\":\"widgets\",\"text\":\" widgets\"},{\"at\":[\"metadata\",\"annotations\"],\"value\":null,\"text\":\"   # none yet\",\"ifEmpty\":true},{\"at\":[\"metadata\",\"annotations\",\"truready.dev/injected\"]}]}"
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
          - name: "TRUREADY_CONTROLLER"
            value: "127.0.0.1:15482"
          - name: "TRUREADY_HTTP"
            value: ":15480"
          - name: "TRUREADY_POD_NAME"
            valueFrom:
              fieldRef:
                apiVersion: "v1"
                fieldPath: "metadata.name"
        ports:
          - {name: health, containerPort: 8081}
          - {name: hook, containerPort: 9443}
        livenessProbe:
          httpGet:
            path: "/livez"
            port: 15480
          periodSeconds: 10
          timeoutSeconds: 10
          failureThreshold: 34
          terminationGracePeriodSeconds: 10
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
          name: "widgets-truready-f2b20a7cd2"
          defaultMode: 0440
      - name: "truready-suspend"
        configMap:
          name: "truready-suspend"
          optional: true
      initContainers:
      - name: "truready"
        image: "truready:test"
        imagePullPolicy: "IfNotPresent"
        args:
        - "run"
        - "--revision=$(TRUREADY_ROLLOUT_REVISION)$(TRUREADY_REVISION)$(TRUREADY_CONTROLLER_REVISION)"
        terminationMessagePolicy: "FallbackToLogsOnError"
        resources:
          requests:
            cpu: "10m"
            memory: "96Mi"
          limits:
            memory: "192Mi"
        securityContext:
          runAsNonRoot: true
          readOnlyRootFilesystem: true
          allowPrivilegeEscalation: false
          capabilities:
            drop:
            - "ALL"
          seccompProfile:
            type: "RuntimeDefault"
        env:
        - name: "TRUREADY_POLICY"
          value: |
            checks:
            - phase: config
            - lease: lock
              handover: forced
            - http: https://:8081/hc?x=1
              headers:
                X-Probe: 'yes'
              name: own-liveness
              onFailure: restart
        - name: "TRUREADY_CONTROLLER"
          value: "127.0.0.1:15482"
        - name: "TRUREADY_HTTP"
          value: ":15480"
        - name: "TRUREADY_POD_NAME"
          valueFrom:
            fieldRef:
              apiVersion: "v1"
              fieldPath: "metadata.name"
        - name: "TRUREADY_GRPC"
          value: ":15481"
        - name: "TRUREADY_OBSERVE"
          value: "false"
        - name: "TRUREADY_LOG_FORMAT"
          value: "text"
        - name: "TRUREADY_NAMESPACE"
          valueFrom:
            fieldRef:
              apiVersion: "v1"
              fieldPath: "metadata.namespace"
        - name: "TRUREADY_POD_UID"
          valueFrom:
            fieldRef:
              apiVersion: "v1"
              fieldPath: "metadata.uid"
        - name: "TRUREADY_STATE_DIR"
          value: "/dev/shm/truready-$(TRUREADY_POD_UID)"
        - name: "TRUREADY_POD_IP"
          valueFrom:
            fieldRef:
              apiVersion: "v1"
              fieldPath: "status.podIP"
        - name: "TRUREADY_HOST_IP"
          valueFrom:
            fieldRef:
              apiVersion: "v1"
              fieldPath: "status.hostIP"
        - name: "TRUREADY_ROLLOUT_REVISION"
          valueFrom:
            fieldRef:
              apiVersion: "v1"
              fieldPath: "metadata.labels['rollouts-pod-template-hash']"
        - name: "TRUREADY_REVISION"
          valueFrom:
            fieldRef:
              apiVersion: "v1"
              fieldPath: "metadata.labels['pod-template-hash']"
        - name: "TRUREADY_CONTROLLER_REVISION"
          valueFrom:
            fieldRef:
              apiVersion: "v1"
              fieldPath: "metadata.labels['controller-revision-hash']"
        - name: "TRUREADY_SUSPEND_DIR"
          value: "/var/run/truready-suspend"
        ports:
        - name: "truready-http"
          containerPort: 15480
          protocol: "TCP"
        - name: "truready-grpc"
          containerPort: 15481
          protocol: "TCP"
        readinessProbe:
          httpGet:
            path: "/readyz?wait=4s"
            port: 15480
          periodSeconds: 2
          timeoutSeconds: 6
          failureThreshold: 2
        livenessProbe:
          httpGet:
            path: "/healthz"
            port: 15480
          periodSeconds: 10
          timeoutSeconds: 5
          failureThreshold: 6
          initialDelaySeconds: 10
        restartPolicy: "Always"
        volumeMounts:
        - name: "truready-suspend"
          mountPath: "/var/run/truready-suspend"
          readOnly: true
  minReadySeconds: 30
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
---
apiVersion: "v1"
kind: "ConfigMap"
metadata:
  name: "widgets-truready-f2b20a7cd2"
  namespace: "shop"
  labels:
    app.kubernetes.io/part-of: "truready"
    truready.dev/config-copy: "true"
  annotations:
    truready.dev/injected: "true"
    argocd.argoproj.io/sync-options: "Prune=false"
    argocd.argoproj.io/compare-options: "IgnoreExtraneous"
    kustomize.toolkit.fluxcd.io/prune: "disabled"
    cli-utils.sigs.k8s.io/on-remove: "keep"
    kapp.k14s.io/delete-strategy: "orphan"
immutable: true
data:
  widgets.yaml: "leaderElection: {enabled: true}\n"
---
apiVersion: "rbac.authorization.k8s.io/v1"
kind: "Role"
metadata:
  name: "truready:shop:widgets:deployment:widgets"
  namespace: "shop"
  labels:
    app.kubernetes.io/part-of: "truready"
  annotations:
    truready.dev/injected: "true"
rules:
- apiGroups:
  - ""
  resources:
  - "events"
  verbs:
  - "create"
  - "patch"
- apiGroups:
  - "coordination.k8s.io"
  resources:
  - "leases"
  resourceNames:
  - "lock"
  verbs:
  - "list"
  - "watch"
  - "patch"
- apiGroups:
  - "coordination.k8s.io"
  resources:
  - "leases"
  verbs:
  - "list"
- apiGroups:
  - ""
  resources:
  - "pods"
  verbs:
  - "list"
  - "watch"
- apiGroups:
  - "apps"
  resources:
  - "deployments/status"
  resourceNames:
  - "widgets"
  verbs:
  - "patch"
- apiGroups:
  - ""
  resources:
  - "pods/eviction"
  verbs:
  - "create"
- apiGroups:
  - ""
  resources:
  - "pods"
  verbs:
  - "get"
- apiGroups:
  - "apps"
  resources:
  - "replicasets"
  verbs:
  - "get"
  - "list"
- apiGroups:
  - "apps"
  resources:
  - "deployments"
  resourceNames:
  - "widgets"
  verbs:
  - "get"
  - "list"
  - "watch"
---
apiVersion: "rbac.authorization.k8s.io/v1"
kind: "RoleBinding"
metadata:
  name: "truready:shop:widgets:deployment:widgets"
  namespace: "shop"
  labels:
    app.kubernetes.io/part-of: "truready"
  annotations:
    truready.dev/injected: "true"
roleRef:
  apiGroup: "rbac.authorization.k8s.io"
  kind: "Role"
  name: "truready:shop:widgets:deployment:widgets"
subjects:
- kind: "ServiceAccount"
  name: "widgets"
  namespace: "shop"
---
apiVersion: "admissionregistration.k8s.io/v1"
kind: "ValidatingAdmissionPolicy"
metadata:
  name: "truready.shop.lock"
  labels:
    app.kubernetes.io/part-of: "truready"
  annotations:
    truready.dev/injected: "true"
spec:
  failurePolicy: "Ignore"
  matchConstraints:
    matchPolicy: "Equivalent"
    objectSelector: {}
    namespaceSelector:
      matchLabels:
        kubernetes.io/metadata.name: "shop"
    resourceRules:
    - apiGroups:
      - "coordination.k8s.io"
      apiVersions:
      - "v1"
      operations:
      - "UPDATE"
      resources:
      - "leases"
      resourceNames:
      - "lock"
      scope: "*"
  variables:
  - name: "notes"
    expression: "oldObject.metadata.?annotations.orValue({})"
  - name: "writer"
    expression: "object.spec.?holderIdentity.orValue('') != '' ? object.spec.holderIdentity : oldObject.spec.?holderIdentity.orValue('')"
  - name: "released"
    expression: "object.spec.?holderIdentity.orValue('') == '' && object.metadata.?annotations[?'truready.dev/released'].orValue('') != variables.notes[?'truready.dev/released'].orValue('')"
  - name: "exempt"
    expression: "object.spec == oldObject.spec || variables.released || variables.notes[?'truready.dev/format'].orValue('') != '1'"
  - name: "next"
    expression: "variables.notes[?'truready.dev/next'].orValue('').split(',', 17).filter(text, text.matches('^[a-z0-9][-a-z0-9.]* (cooperative|forced) [1-9][0-9]{0,3} [-0-9T:]{19}Z$')).map(text, text.split(' ')).filter(hold, hold[1] == 'forced' && timestamp(object.spec.renewTime) < timestamp(hold[3])).map(hold, hold[0]).map(who, who.replace('.', '[.]') + (who.endsWith('-') ? '' : '([^a-z0-9]|$)'))"
  - name: "barred"
    expression: "variables.notes[?'truready.dev/barred'].orValue('').split(',', 17).filter(text, text.matches('^[a-z0-9][-a-z0-9.]* (cooperative|forced) [1-9][0-9]{0,3} [-0-9T:]{19}Z$')).map(text, text.split(' ')).filter(hold, hold[1] == 'forced' && timestamp(object.spec.renewTime) < timestamp(hold[3])).map(hold, hold[0]).map(who, who.replace('.', '[.]') + (who.endsWith('-') ? '' : '([^a-z0-9]|$)'))"
  validations:
  - message: "the truready fence is in force"
    expression: "!request.dryRun || !('truready.dev/fence-test' in object.metadata.?annotations.orValue({}))"
  - message: "truready has reserved this Lease for the trial of another pod"
    expression: "variables.exempt || variables.next.all(who, variables.writer.matches(who))"
  - message: "truready has barred this pod, which failed its trial or a check"
    expression: "variables.exempt || !variables.barred.exists(who, variables.writer.matches(who))"
---
apiVersion: "admissionregistration.k8s.io/v1"
kind: "ValidatingAdmissionPolicyBinding"
metadata:
  name: "truready.shop.lock"
  labels:
    app.kubernetes.io/part-of: "truready"
  annotations:
    truready.dev/injected: "true"
spec:
  policyName: "truready.shop.lock"
  validationActions:
  - "Deny"
