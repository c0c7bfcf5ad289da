{{/*
One check's RBAC rules, each with its namespace or "*", from a dict of check, home (the pod's
namespace) and lease (the name of the policy's Lease).
*/}}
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

{{- else if $check.webhook }}
{{- range list "validating" "mutating" }}
- namespace: "*"
  rule:
    apiGroups: [admissionregistration.k8s.io]
    resources: [{{ . }}webhookconfigurations]
    resourceNames: [{{ quote $check.webhook }}]
    verbs: [get]
{{- end }}

{{- else if $check.apiService }}
- namespace: "*"
  rule:
    apiGroups: [apiregistration.k8s.io]
    resources: [apiservices]
    resourceNames: [{{ quote $check.apiService }}]
    verbs: [get]

{{- else if $check.progress }}
{{- if regexMatch `(?i)^https://(127\.0\.0\.1|\[::1\]|localhost)([:/?#]|$)` $check.progress }}
- namespace: "*"
  rule:
    nonResourceURLs: [{{ (urlParse $check.progress).path | default "/" | quote }}]
    verbs: [get]
{{- end }}

{{- else if $check.finalizer }}
{{- $parts := required "a finalizer check needs `resource`" $check.resource | splitn "." 2 }}
{{- $namespaces := $check.namespaces | default (list .home) }}
{{- range has "*" $namespaces | ternary (list "*") $namespaces }}
- namespace: {{ quote . }}
  rule:
    apiGroups: [{{ $parts._1 | default "" | quote }}]
    resources: [{{ quote $parts._0 }}]
    verbs: [list]
{{- end }}

{{- else if $check.canary }}
{{- $kind := required "a canary needs a kind" $check.canary.kind }}
{{- $group := regexReplaceAll "/?[^/]*$" (required "a canary needs an apiVersion" $check.canary.apiVersion) "" }}
{{- $stem := regexReplaceAll "(s|x|ch|sh)$" (regexReplaceAll "([^aeiou])y$" (lower $kind) "${1}ie") "${1}e" }}
{{- $key := printf "%s/%s/%s" .home .lease ($check.name | default (printf "canary/%s" $kind)) | sha256sum | trunc 8 }}
{{- range $verbs := list "create" "get, delete" }}
- namespace: {{ $check.namespace | default $.home | quote }}
  rule:
    apiGroups: [{{ quote $group }}]
    resources: [{{ $check.resource | default (printf "%ss" $stem) | quote }}]
    {{- if ne $verbs "create" }}
    resourceNames: [{{ range until 3 }}truready-canary-{{ $key }}-{{ . }}, {{ end }}]
    {{- end }}
    verbs: [{{ $verbs }}]
{{- end }}
{{- end }}
{{- end }}
