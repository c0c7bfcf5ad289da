{{- /* Where the chart cannot look its certificate up, a Job makes it, and keeps one that exists. */}}
{{- if and (not .Values.certManager.enabled) (not (include "injector.seesCluster" .)) }}
{{- $name := include "injector.name" . }}
{{- $own := printf "%s-ca" $name }}
{{- $webhook := include "injector.webhookName" . }}
{{- $labels := include "injector.labels" . | fromYaml }}
{{- $metadata := dict "name" $own "namespace" .Release.Namespace "labels" $labels }}
apiVersion: v1
kind: ServiceAccount
metadata: {{ toJson $metadata }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {{ toJson $metadata }}
rules:
  - {apiGroups: [""], resources: [secrets], verbs: [create]}
  - {apiGroups: [""], resources: [secrets], verbs: [get], resourceNames: [{{ quote $name }}]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {{ toJson $metadata }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: {{ quote $own }}}
subjects: [{kind: ServiceAccount, name: {{ quote $own }}, namespace: {{ quote .Release.Namespace }}}]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: {{ quote $webhook }}, labels: {{ toJson $labels }}}
rules:
  - apiGroups: [admissionregistration.k8s.io]
    resources: [mutatingwebhookconfigurations]
    resourceNames: [{{ quote $webhook }}]
    verbs: [get, patch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: {{ quote $webhook }}, labels: {{ toJson $labels }}}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: {{ quote $webhook }}}
subjects: [{kind: ServiceAccount, name: {{ quote $own }}, namespace: {{ quote .Release.Namespace }}}]
---
apiVersion: batch/v1
kind: Job
metadata: {{ merge (dict "annotations" (dict "argocd.argoproj.io/hook" "Sync")) $metadata | toJson }}
spec:
  # A Job cannot be changed, so it must be gone by the next `kubectl apply`.
  ttlSecondsAfterFinished: 60
  template:
    spec:
      serviceAccountName: {{ quote $own }}
      restartPolicy: OnFailure
      {{- range $key, $value := pick .Values "imagePullSecrets" "nodeSelector" "tolerations" }}
      {{ $key }}: {{ toJson $value }}
      {{- end }}
      containers:
        - name: certificate
          image: {{ include "truready.image" .Values.truready.image | quote }}
          imagePullPolicy: {{ .Values.truready.image.pullPolicy }}
          args: [injector-certificate, {{ quote $name }}, {{ quote $webhook }}]
          resources: {{ toJson .Values.resources }}
          securityContext: {{ toJson .Values.truready.securityContext }}
{{- end }}
