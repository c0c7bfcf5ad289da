{{- $wanted := .Values.truready.monitoring }}
{{- $ours := include "truready.labels" . | fromYaml }}
{{- $metadata := dict "name" .Release.Name "namespace" .Release.Namespace "labels" (merge (dict) $wanted.labels $ours) }}
{{- if $wanted.podMonitor }}
---
apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
metadata: {{ toJson $metadata }}
spec:
  namespaceSelector: {{ empty .Values.namespaces | ternary (dict "any" true) (dict "matchNames" .Values.namespaces) | toJson }}
  # Every sidecar has a port of this name, however it was added, and no other container does.
  selector: {}
  podMetricsEndpoints:
    - port: truready-http
      relabelings:
        - {sourceLabels: [__meta_kubernetes_pod_name], targetLabel: truready_workload}
        - {sourceLabels: [__meta_kubernetes_pod_controller_name], regex: (.+), targetLabel: truready_workload}
        - sourceLabels: [__meta_kubernetes_pod_controller_kind, __meta_kubernetes_pod_controller_name]
          regex: ReplicaSet;(.+)-[^-]+
          targetLabel: truready_workload
{{- end }}
{{- if $wanted.alerts }}
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata: {{ toJson $metadata }}
{{- $fleet := join "|" .Values.namespaces | default ".+" | printf "namespace=~%q" }}
spec: {{- include "truready.alerts" (dict "fleet" $fleet "series" `truready_workload!=""` "changes" $wanted.rules) | nindent 2 }}
{{- end }}
{{- if .Values.dashboard.enabled }}
---
apiVersion: v1
kind: ConfigMap
metadata: {{ set $metadata "labels" (merge (dict) .Values.dashboard.labels $ours) | toJson }}
data:
  truready.json: {{ .Files.Get "dashboard.json" | toJson }}
{{- end }}
