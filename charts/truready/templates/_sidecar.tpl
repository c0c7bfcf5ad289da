{{/* An item for the pod's initContainers: the sidecar, in native mode. */}}
{{- define "truready.initContainers" -}}
{{- $root := .root | default . }}
{{- if and $root.Values.truready.enabled (eq $root.Values.truready.mode "native") -}}
{{- if semverCompare "<1.29.0-0" $root.Capabilities.KubeVersion.Version }}
{{- fail "native sidecars need Kubernetes 1.29: set truready.mode to classic" }}
{{- end -}}
{{ include "truready.sidecar" . }}
  restartPolicy: Always
{{- end }}
{{- end }}

{{/* An item for the pod's containers: the sidecar, in classic mode. */}}
{{- define "truready.containers" -}}
{{- $values := (.root | default .).Values.truready }}
{{- if and $values.enabled (eq $values.mode "classic") -}}
{{ include "truready.sidecar" . }}
{{- end }}
{{- end }}

{{/*
Items for the pod's volumes. The sidecar mounts them only if its argument has `volumes`, so that a
chart without this template has a valid pod.
*/}}
{{- define "truready.volumes" -}}
{{- if not .volumes }}
{{- fail `truready.volumes: give it, and the sidecar's template, (dict "root" . "volumes" true)` }}
{{- end }}
{{- if .root.Values.truready.enabled }}{{ include "truready.switchVolume" . }}{{ end }}
{{- end }}
