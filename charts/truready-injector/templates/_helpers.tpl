{{- define "injector.name" -}}
{{- contains "injector" .Release.Name | ternary .Release.Name (printf "%s-injector" .Release.Name) | trunc 59 | trimSuffix "-" }}
{{- end }}

{{- define "injector.webhookName" -}}
{{ include "injector.name" . }}.{{ .Release.Namespace }}
{{- end }}

{{- define "injector.selector" -}}
{app.kubernetes.io/name: truready-injector, app.kubernetes.io/instance: {{ quote .Release.Name }}}
{{- end }}

{{- define "injector.labels" -}}
{{- merge (include "injector.selector" . | fromYaml) (include "truready.labels" . | fromYaml) | toJson }}
{{- end }}

{{- define "injector.metadata" -}}
{name: {{ include "injector.name" . | quote }}, namespace: {{ quote .Release.Namespace }}, labels: {{ include "injector.labels" . }}}
{{- end }}

{{/* Empty under `helm template`, and so under Argo CD. */}}
{{- define "injector.seesCluster" -}}
{{- if lookup "v1" "Namespace" "" "kube-system" }}true{{ end }}
{{- end }}
