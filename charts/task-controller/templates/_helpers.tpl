{{- define "task-controller.name" -}}
{{- $name := contains .Chart.Name .Release.Name | ternary .Release.Name (printf "%s-%s" .Release.Name .Chart.Name) }}
{{- $name | trunc 63 | trimSuffix "-" }}
{{- end }}

{{- define "task-controller.webhookName" -}}
{{ include "task-controller.name" . }}.{{ .Release.Namespace }}
{{- end }}

{{- define "task-controller.selector" -}}
app.kubernetes.io/name: {{ .Chart.Name }}
app.kubernetes.io/instance: {{ quote .Release.Name }}
{{- end }}

{{- define "task-controller.labels" -}}
{{ include "task-controller.selector" . }}
app.kubernetes.io/version: {{ quote .Chart.AppVersion }}
app.kubernetes.io/managed-by: {{ .Release.Service }}
{{- end }}

{{- define "task-controller.metadata" -}}
name: {{ include "task-controller.name" . | quote }}
namespace: {{ quote .Release.Namespace }}
labels: {{- include "task-controller.labels" . | nindent 2 }}
{{- end }}

{{- define "task-controller.securityContext" -}}
runAsNonRoot: true
readOnlyRootFilesystem: true
allowPrivilegeEscalation: false
capabilities: {drop: [ALL]}
seccompProfile: {type: RuntimeDefault}
{{- end }}

{{- define "task-controller.config" -}}
group: {{ quote .Values.api.group }}
version: {{ quote .Values.api.version }}
namespaces: {{ toJson .Values.namespaces }}
{{- $plugins := dict }}
{{- range $name, $settings := .Values.plugins }}
{{- if $settings.enabled }}{{ $_ := set $plugins $name (omit $settings "enabled") }}{{ end }}
{{- end }}
plugins: {{ toJson $plugins }}
metricsPort: 8080
{{- if .Values.webhook.enabled }}
webhook: {certificateFolder: /etc/webhook}
{{- end }}
loadPlugins: {{ .Values.loadPlugins }}
election: {{ merge (dict "lease" (include "task-controller.name" .)) .Values.election | toJson }}
{{- end }}

{{/* Each enabled plugin needs its own field of the Task. */}}
{{- define "task-controller.policy" -}}
checks:
  - phase: config
  - phase: plugins
    leaderOnly: {{ eq .Values.loadPlugins "afterElection" }}
  - phase: caches
  - phase: workers
    leaderOnly: true
  - crd: tasks.{{ .Values.api.group }}/{{ .Values.api.version }}
    fields:
      - spec.timeout
      {{- range $name, $settings := .Values.plugins }}
      {{- if $settings.enabled }}
      - spec.{{ $name }}
      {{- end }}
      {{- end }}
  - lease: {{ include "task-controller.name" . | quote }}
    {{- range $key, $value := .Values.leaseCheck }}
    {{ $key }}: {{ $value }}
    {{- end }}
  - progress: http://127.0.0.1:8080/metrics
  {{- if .Values.webhook.enabled }}
  - tls: 9443
    webhook: {{ include "task-controller.webhookName" . | quote }}
    onFailure: restart
  {{- end }}
  {{- range .Values.extraChecks }}
  - {{ toJson . }}
  {{- end }}
{{- end }}
