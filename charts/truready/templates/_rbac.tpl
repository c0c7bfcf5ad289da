{{/*
What the policy needs in the cluster, as `truready rbac` prints it. Takes a dict of root,
serviceAccount and, optionally, policy.
*/}}
{{- define "truready.rbac" -}}
{{- $values := .root.Values.truready }}
{{- if $values.enabled }}
{{- $home := .root.Release.Namespace }}
{{- $events := dict "apiGroups" (list "") "resources" (list "events") "verbs" (list "create" "patch") }}
{{- $rules := dict $home (list $events) }}
{{- $fence := "" }}
{{- $checks := include "truready.checks" . | fromJsonArray }}
{{- $lease := "" }}
{{- range $checks }}{{ $lease = .lease | default $lease }}{{ end }}
{{- range $check := $checks }}
{{- if $values.observe }}{{ $_ := unset $check "handover" }}{{ end }}
{{- range include "truready.needs" (dict "check" $check "home" $home "lease" $lease) | fromYamlArray }}
{{- $_ := set $rules .namespace (append (get $rules .namespace | default list) .rule | uniq) }}
{{- end }}
{{- if and (eq ($check.handover | default "") "forced") $values.fence }}
{{- $fence = include "truready.fence" (dict "namespace" ($check.namespace | default $home) "lease" $check.lease) }}
{{- end }}
{{- end }}
{{- $name := printf "truready:%s:%s" $home .serviceAccount }}
{{- range $namespace, $granted := $rules }}
{{- $kind := eq $namespace "*" | ternary "ClusterRole" "Role" }}
{{- $metadata := eq $namespace "*" | ternary (dict "name" $name) (dict "name" $name "namespace" $namespace) }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}
metadata: {{ toJson $metadata }}
rules: {{- toYaml $granted | nindent 2 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}Binding
metadata: {{ toJson $metadata }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: {{ $kind }}, name: {{ quote $name }}}
subjects:
  - {kind: ServiceAccount, name: {{ quote $.serviceAccount }}, namespace: {{ quote $home }}}
{{- end }}
{{- $fence }}
{{- end }}
{{- end }}
