{{- if .Values.webhook.enabled -}}
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
metadata:
  name: {{ include "task-controller.webhookName" . | quote }}
  labels: {{- include "task-controller.labels" . | nindent 4 }}
  annotations: {{ toJson .Values.webhook.annotations }}
webhooks:
  - name: tasks.{{ .Values.api.group }}
    admissionReviewVersions: [v1]
    sideEffects: None
    failurePolicy: Fail
    clientConfig:
      service:
        name: {{ include "task-controller.name" . | quote }}
        namespace: {{ quote .Release.Namespace }}
        path: /review
      {{- with .Values.webhook.caBundle }}
      caBundle: {{ b64enc . }}
      {{- end }}
    {{- with .Values.namespaces }}
    namespaceSelector:
      matchExpressions:
        - {key: kubernetes.io/metadata.name, operator: In, values: {{ toJson . }}}
    {{- end }}
    rules:
      # A spec cannot be changed, and nothing must stand in the way of removing a finalizer.
      - operations: [CREATE]
        apiGroups: [{{ quote .Values.api.group }}]
        apiVersions: [{{ quote .Values.api.version }}]
        resources: [tasks]
{{- end }}
