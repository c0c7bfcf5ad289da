{{/*
What the policy needs in the cluster, as `truready rbac` prints it. Takes a dict of root,
serviceAccount and, optionally:
  policy  as for the sidecar
  name    the workload's, for the Roles' names; by default the release's and a hash of the rules
  kind    the workload's, as in Deployment; without it, workloads of every kind may be read
  fence   false to leave the fence to another workload that shares the Lease
*/}}
{{- define "truready.rbac" -}}
{{- $values := .root.Values.truready }}
{{- if $values.enabled }}
{{- $home := .root.Release.Namespace }}
{{- $rules := dict $home (include "truready.commonRules" . | fromYamlArray) }}
{{- $fence := dict }}
{{- $checks := include "truready.checks" . | fromJsonArray }}
{{- $lease := "" }}
{{- range $checks }}{{ $lease = .lease | default $lease }}{{ end }}
{{- range $check := $checks }}
{{- if $values.observe }}{{ $check = omit $check "handover" "release" }}{{ end }}
{{- range include "truready.needs" (dict "check" $check "home" $home "lease" $lease "kind" ($.kind | default "" | lower)) | fromYamlArray }}
{{- $_ := set $rules .namespace (append (get $rules .namespace | default list) .rule | uniq) }}
{{- end }}
{{- if and (eq ($check.handover | default "") "forced") $values.fence (ne (toString $.fence) "false") }}
{{- $fence = dict "namespace" ($check.namespace | default $home) "lease" $check.lease }}
{{- end }}
{{- end }}
{{- $workload := .name | default (print .root.Release.Name ":" (toJson $rules | sha256sum | trunc 10)) }}
{{- $name := print "truready:" $home ":" .serviceAccount ":" $workload | include "truready.fitted" }}
{{- range $namespace, $granted := $rules }}
{{- $role := dict "name" $name "place" $namespace "rules" $granted "home" $home "account" $.serviceAccount }}
{{- include (eq $namespace "*" | ternary "truready.clusterRole" "truready.role") $role }}
{{- end }}
{{- if eq $lease "*" | and $fence }}
{{- include "truready.markedFence" (set $fence "lease" (print "marked-" (sha256sum $name | trunc 10))) }}
{{- else if $fence }}
{{- include "truready.fence" $fence }}
{{- end }}
{{- end }}
{{- end }}

{{/* Items for truready.needs, from a dict of verbs, resource, url, names and namespaces. */}}
{{- define "truready.rule" -}}
{{- $rule := dict "verbs" .verbs }}
{{- if .url }}
{{- $_ := set $rule "nonResourceURLs" (list .url) }}
{{- else }}
{{- $parts := splitn "." 2 .resource }}
{{- $_ := set $rule "apiGroups" (list ($parts._1 | default "")) }}
{{- $_ := set $rule "resources" (list $parts._0) }}
{{- with .names }}{{ $_ := set $rule "resourceNames" . }}{{ end }}
{{- end }}
{{- $namespaces := kindIs "slice" .namespaces | ternary .namespaces (list .namespaces) }}
{{- range has "*" $namespaces | ternary (list "*") $namespaces }}
- {{ dict "namespace" . "rule" $rule | toJson }}
{{- end }}
{{- end }}
