{{/*
For NOTES.txt: what a forced handover will cost, as `truready inject` warns. Takes a dict of root,
replicas and, optionally:
  policy    as for the sidecar
  election  leaseDuration, renewDeadline and retryPeriod, as in 1m30s; by default 15s, 10s and 2s
*/}}
{{- define "truready.notes" -}}
{{- $values := .root.Values.truready }}
{{- if and $values.enabled (not $values.observe) }}
{{- $election := merge dict (.election | default dict) (dict "leaseDuration" "15s" "renewDeadline" "10s" "retryPeriod" "2s") }}
{{- $duration := include "truready.seconds" $election.leaseDuration | float64 }}
{{- $deadline := include "truready.seconds" $election.renewDeadline | float64 }}
{{- $retry := include "truready.seconds" $election.retryPeriod | float64 }}
{{- range include "truready.checks" . | fromJsonArray }}
{{- if eq (.handover | default "") "forced" }}
{{- if eq (int $.replicas) 1 }}

WARNING: with one replica, each trial takes its webhooks down until the old leader has restarted: about 15s, and up to 5m under kubelet's backoff; run two replicas, with maxUnavailable: 0
{{- end }}
{{- if ge $duration 30.0 }}

WARNING: with its Lease of {{ $duration }}/{{ $deadline }}/{{ $retry }}s, a failed trial can leave it without a leader for {{ subf (addf $duration $duration (mulf 2.2 $retry)) $deadline | ceil }}s
{{- if ne (toString .release) "false" }}, or {{ mulf 4.4 $retry | ceil }}s with a fast failover{{ end }}
{{- end }}
{{- end }}
{{- end }}
{{- end }}
{{- end }}

{{/* The seconds in a duration such as 1m30s. */}}
{{- define "truready.seconds" -}}
{{- $total := 0.0 }}
{{- range regexFindAll "[0-9.]+(ms|s|m|h)" (toString .) -1 }}
{{- $unit := get (dict "ms" 0.001 "s" 1 "m" 60 "h" 3600) (regexFind "[a-z]+" .) }}
{{- $total = addf $total (mulf $unit (regexFind "[0-9.]+" .)) }}
{{- end }}
{{- $total }}
{{- end }}
