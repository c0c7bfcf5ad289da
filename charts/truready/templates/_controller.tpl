{{/* Items for the controller's env, which the controller library and truready-probe read. */}}
{{- define "truready.env" -}}
{{- $values := (.root | default .).Values.truready -}}
- name: TRUREADY_CONTROLLER
  value: {{ include "truready.literal" $values.controller }}
- name: TRUREADY_HTTP
  value: ":{{ $values.ports.http }}"
- name: TRUREADY_POD_NAME
  valueFrom: {fieldRef: {fieldPath: metadata.name}}
{{- end }}

{{/*
All three probes, for the controller's container. Optional: the sidecar's own readiness probe
already holds the pod back. Ports are numbers, since a name resolves only in its own container.
*/}}
{{- define "truready.probes" -}}
{{- $values := (.root | default .).Values.truready }}
{{- if $values.enabled -}}
startupProbe:
  httpGet: {path: "/startupz?wait=4s", port: {{ $values.ports.http }}}
  periodSeconds: 4
  timeoutSeconds: 6
  failureThreshold: 450
{{ include "truready.readinessProbe" $values }}
livenessProbe:
  {{- with $values.liveness.command }}
  exec: {command: {{ toJson . }}}
  failureThreshold: 3
  {{- else }}
  httpGet: {path: /livez, port: {{ $values.ports.http }}}
  failureThreshold: 34
  {{- end }}
  periodSeconds: 10
  timeoutSeconds: 10
  terminationGracePeriodSeconds: 10
{{- end }}
{{- end }}

{{- define "truready.readinessProbe" -}}
readinessProbe:
  httpGet: {path: "/readyz?wait=4s", port: {{ .ports.http }}}
  periodSeconds: 2
  timeoutSeconds: 6
  failureThreshold: 2
{{- end }}
