{{/*
The Role and binding that the policy needs, if any. Takes a dict of root, serviceAccount and,
optionally, policy.
*/}}
{{- define "truready.rbac" -}}
{{- if .root.Values.truready.enabled }}
{{- $home := .root.Release.Namespace }}
{{- $name := printf "truready:%s:%s" $home .serviceAccount }}
{{- range $check := include "truready.checks" . | fromJsonArray }}
{{- if $check.lease }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: {{ quote $name }}
  namespace: {{ $check.namespace | default $home | quote }}
rules:
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    resourceNames: [{{ quote $check.lease }}]
    verbs: [list, watch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: {{ quote $name }}
  namespace: {{ $check.namespace | default $home | quote }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: {{ quote $name }}}
subjects:
  - {kind: ServiceAccount, name: {{ quote $.serviceAccount }}, namespace: {{ quote $home }}}
{{- end }}
{{- end }}
{{- end }}
{{- end }}
