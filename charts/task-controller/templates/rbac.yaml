{{- $name := include "task-controller.name" . -}}
{{- $subject := dict "kind" "ServiceAccount" "name" $name "namespace" .Release.Namespace -}}
apiVersion: v1
kind: ServiceAccount
metadata: {{- include "task-controller.metadata" . | nindent 2 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {{- include "task-controller.metadata" . | nindent 2 }}
rules:
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    resourceNames: [{{ quote $name }}]
    verbs: [get, watch, update]
  # RBAC cannot limit a create to one name.
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [create]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {{- include "task-controller.metadata" . | nindent 2 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: {{ quote $name }}}
subjects: [{{ toJson $subject }}]
{{- $work := printf "%s:%s:tasks" .Release.Namespace $name }}
{{- range $namespace := .Values.namespaces | default (list "") }}
{{- if not (has $namespace $.Values.rbac.skipNamespaces) }}
{{- $kind := empty $namespace | ternary "ClusterRole" "Role" }}
{{- $metadata := dict "name" $work "labels" (include "task-controller.labels" $ | fromYaml) }}
{{- with $namespace }}{{ $_ := set $metadata "namespace" . }}{{ end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}
metadata: {{ toJson $metadata }}
rules:
  - apiGroups: [{{ quote $.Values.api.group }}]
    resources: [tasks]
    verbs: [list, watch, patch]
  - apiGroups: [{{ quote $.Values.api.group }}]
    resources: [tasks/status]
    verbs: [patch]
  {{- if $.Values.plugins.pod.enabled }}
  - apiGroups: [""]
    resources: [pods]
    verbs: [list, watch, create, delete]
  {{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}Binding
metadata: {{ toJson $metadata }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: {{ $kind }}, name: {{ quote $work }}}
subjects: [{{ toJson $subject }}]
{{- end }}
{{- end }}
{{- include "truready.rbac" (dict "root" . "name" $name "kind" "Deployment" "serviceAccount" $name "policy" (include "task-controller.policy" .)) }}
