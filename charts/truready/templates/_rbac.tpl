{{/*
What the policy needs in the cluster, as `truready rbac` prints it. Takes a dict of root,
serviceAccount and, optionally, policy.
*/}}
{{- define "truready.rbac" -}}
{{- $values := .root.Values.truready }}
{{- if $values.enabled }}
{{- $home := .root.Release.Namespace }}
{{- $rules := dict }}
{{- $fence := "" }}
{{- range $check := include "truready.checks" . | fromJsonArray }}
{{- if $values.observe }}{{ $_ := unset $check "handover" }}{{ end }}
{{- range include "truready.needs" (dict "check" $check "home" $home) | fromYamlArray }}
{{- $_ := set $rules .namespace (append (get $rules .namespace | default list) .rule | uniq) }}
{{- end }}
{{- if and (eq ($check.handover | default "") "forced") $values.fence }}
{{- $fence = include "truready.fence" (dict "namespace" ($check.namespace | default $home) "lease" $check.lease) }}
{{- end }}
{{- end }}
{{- $name := printf "truready:%s:%s" $home .serviceAccount }}
{{- range $namespace, $granted := $rules }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {name: {{ quote $name }}, namespace: {{ quote $namespace }}}
rules: {{- toYaml $granted | nindent 2 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: {{ quote $name }}, namespace: {{ quote $namespace }}}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: {{ quote $name }}}
subjects:
  - {kind: ServiceAccount, name: {{ quote $.serviceAccount }}, namespace: {{ quote $home }}}
{{- end }}
{{- $fence }}
{{- end }}
{{- end }}

{{/* One check's rules, each with its namespace, from a dict of check and home. */}}
{{- define "truready.needs" -}}
{{- $check := .check }}
{{- if $check.lease }}
- namespace: {{ $check.namespace | default .home | quote }}
  rule:
    apiGroups: [coordination.k8s.io]
    resources: [leases]
    resourceNames: [{{ quote $check.lease }}]
    verbs: [list, watch{{ if $check.handover }}, patch{{ end }}]
{{- if $check.handover }}
- namespace: {{ quote .home }}
  rule: {apiGroups: [""], resources: [pods], verbs: [get]}
{{- end }}
{{- end }}
{{- end }}
