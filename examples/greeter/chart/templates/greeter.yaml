{{- $name := .Release.Name }}
{{- $selector := dict "app.kubernetes.io/instance" $name }}
{{- $policy := tpl (.Files.Get "policy.yaml") . }}
{{- $truready := dict "root" . "volumes" true "policy" $policy "name" $name "serviceAccount" $name "selector" $selector -}}
apiVersion: apps/v1
kind: Deployment
metadata: {name: {{ $name }}}
spec:
  replicas: {{ .Values.replicas }}
  {{- include "truready.minReadySeconds" $truready | nindent 2 }}
  strategy:
    rollingUpdate: {maxUnavailable: 0, maxSurge: 1}
  selector: {matchLabels: {{ toJson $selector }}}
  template:
    metadata: {labels: {{ toJson $selector }}}
    spec:
      serviceAccountName: {{ $name }}
      {{- with include "truready.initContainers" $truready }}
      initContainers: {{- nindent 8 . }}
      {{- end }}
      containers:
        - name: greeter
          image: {{ required "set image to where you have pushed the greeter" .Values.image | quote }}
          env:
            - {name: GREETING, value: {{ quote .Values.greeting }}}
            - {name: LEASE, value: {{ $name }}}
            {{- include "truready.env" $truready | nindent 12 }}
        {{- include "truready.containers" $truready | nindent 8 }}
      volumes: {{- include "truready.volumes" $truready | nindent 8 }}
{{- include "truready.rbac" $truready }}
{{- include "truready.networkPolicy" $truready }}
