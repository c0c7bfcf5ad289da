{{/* A NetworkPolicy for the sidecar's ports, if the values ask. Takes what truready.monitoring does. */}}
{{- define "truready.networkPolicy" -}}
{{- $values := .root.Values.truready }}
{{- $wanted := $values.networkPolicy }}
{{- if and $values.enabled $wanted.enabled }}
{{- $http := int $values.ports.http }}
{{- $grpc := int $values.ports.grpc | default $http }}
{{- $closed := list (min $http $grpc) (max $http $grpc) | uniq }}
{{- $ingress := list }}
{{- with $wanted.from }}
{{- $ports := list }}
{{- range $closed }}{{ $ports = append $ports (dict "protocol" "TCP" "port" .) }}{{ end }}
{{- $ingress = append $ingress (dict "from" . "ports" $ports) }}
{{- end }}
{{- if ne (toString $wanted.openOtherPorts) "false" }}
{{- $ports := list (dict "protocol" "UDP") (dict "protocol" "SCTP") }}
{{- $first := 1 }}
{{- range append $closed 65536 }}
{{- if lt $first . }}{{ $ports = append $ports (dict "protocol" "TCP" "port" $first "endPort" (sub . 1)) }}{{ end }}
{{- $first = add1 . }}
{{- end }}
{{- $ingress = append $ingress (dict "ports" $ports) }}
{{- end }}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: {{ printf "%s-truready" .name | quote }}
  namespace: {{ quote .root.Release.Namespace }}
  labels: {{ include "truready.labels" . | fromYaml | toJson }}
spec:
  podSelector: {matchLabels: {{ toJson .selector }}}
  policyTypes: [Ingress]
  ingress: {{ toJson $ingress }}
{{- end }}
{{- end }}
