{{/* A PrometheusRule's spec, from a dict of series (label matchers) and changes (monitoring.rules).
fleet, if given, matches the namespaces that are monitored. */}}
{{- define "truready.alerts" -}}
{{- $alerts := include "truready.defaultAlerts" . | fromYaml }}
{{- $changes := .changes | default dict }}
{{- range $name, $_ := $changes }}
{{- if not (hasKey $alerts $name) }}
{{- fail (printf "truready.monitoring.rules: there is no alert %s, only %s" $name (keys $alerts | sortAlpha | join ", ")) }}
{{- end }}
{{- end -}}
groups:
  - name: truready
    rules:
      {{- range $name, $alert := $alerts }}
      {{- range $key, $value := get $changes $name | default dict }}{{ $_ := set $alert $key $value }}{{ end }}
      {{- if ne (toString $alert.enabled) "false" }}
      - alert: Truready{{ $name }}
        expr: {{ $alert.expr | replace "DAYS" (toString $alert.days) | replace "WINDOW" (toString $alert.window) | replace "SERIES" $.series | quote }}
        for: {{ $alert.for }}
        labels: {severity: {{ quote $alert.severity }}}
        annotations: {summary: {{ regexReplaceAll "<(\\w+)>" $alert.summary "{{ $$labels.${1} }}" | replace "DAYS" (toString $alert.days) | quote }}}
      {{- end }}
      {{- end }}
{{- end }}

{{- define "truready.defaultAlerts" -}}
CheckFailing:
  expr: truready_check_state{SERIES,state="failing"} == 1
  for: 10m
  severity: warning
  summary: <check> is failing on <pod>
TrialFailed:
  expr: truready_revision_standing{SERIES,standing="failed"} == 1
  for: 0m
  severity: warning
  summary: The revision of <pod> failed its trial as leader
NoLeader:
  expr: max by (namespace, truready_workload) (truready_leader{SERIES}) == 0
  for: 5m
  severity: critical
  summary: No pod of <truready_workload> leads
ApiUnanswered:
  expr: max by (namespace, pod) (truready_check_stale{SERIES}) == 1
  for: 10m
  severity: warning
  summary: <pod> gets no answer from the API server
CertificateExpiring:
  expr: truready_tls_days_left{SERIES} < DAYS
  days: 7
  for: 1h
  severity: warning
  summary: The certificate of <check> on <pod> expires within DAYS days
Suspended:
  expr: max by (namespace, truready_workload) (truready_suspended{SERIES}) == 1
  for: 0m
  severity: warning
  summary: truready is suspended for <truready_workload>, and stops no bad release
SidecarDown:
  expr: up{SERIES} == 0
  for: 5m
  severity: warning
  summary: The sidecar of <pod> does not answer
SidecarAbsent:
  expr: >-
    count by (namespace, truready_workload) (last_over_time(up{SERIES}[WINDOW]))
    unless count by (namespace, truready_workload) (up{SERIES})
  window: 6h
  for: 10m
  severity: warning
  summary: <truready_workload> had a sidecar, and now has no pod with one
{{- if .fleet }}
SidecarLost:
  expr: >-
    count by (namespace, truready_workload) (label_replace(
    kube_configmap_info{ {{- .fleet }},configmap=~"truready-expects[.].+"},
    "truready_workload", "$1", "configmap", "truready-expects[.](.+)"))
    unless count by (namespace, truready_workload) (up{SERIES})
  for: 15m
  severity: warning
  summary: Saved output should give <truready_workload> a sidecar, but no pod has one
{{- end }}
{{- end }}
