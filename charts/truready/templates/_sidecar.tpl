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
The sidecar has no startup probe: the controller would wait for it, and under a classic Istio
proxy, which starts later still, it could never pass.
*/}}
{{- define "truready.sidecar" -}}
{{- $values := (.root | default .).Values.truready }}
{{- $_ := include "truready.checks" . -}}
- name: truready
  image: {{ include "truready.image" $values.image | quote }}
  imagePullPolicy: {{ $values.image.pullPolicy }}
  args: [run]
  env:
    - name: TRUREADY_POLICY
      value: {{ include "truready.policy" . | include "truready.literal" }}
    {{- include "truready.env" . | nindent 4 }}
    - name: TRUREADY_GRPC
      value: ":{{ $values.ports.grpc }}"
    - name: TRUREADY_OBSERVE
      value: {{ $values.observe | quote }}
    - name: TRUREADY_LOG_FORMAT
      value: {{ $values.logFormat }}
    - name: TRUREADY_NAMESPACE
      valueFrom: {fieldRef: {fieldPath: metadata.namespace}}
    - name: TRUREADY_POD_UID
      valueFrom: {fieldRef: {fieldPath: metadata.uid}}
    - name: TRUREADY_REVISION
      valueFrom: {fieldRef: {fieldPath: "metadata.labels['pod-template-hash']"}}
  ports:
    - {name: truready-http, containerPort: {{ $values.ports.http }}}
    - {name: truready-grpc, containerPort: {{ $values.ports.grpc }}}
  {{- include "truready.readinessProbe" $values | nindent 2 }}
  livenessProbe:
    httpGet: {path: /healthz, port: {{ $values.ports.http }}}
    periodSeconds: 10
    timeoutSeconds: 5
    failureThreshold: 6
  terminationMessagePolicy: FallbackToLogsOnError
  resources: {{ toJson $values.resources }}
  securityContext: {{ toJson $values.securityContext }}
{{- end }}
