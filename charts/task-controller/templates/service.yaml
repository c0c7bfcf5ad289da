{{- if or .Values.truready.enabled .Values.webhook.enabled -}}
apiVersion: v1
kind: Service
metadata: {{- include "task-controller.metadata" . | nindent 2 }}
spec:
  selector: {{- include "task-controller.selector" . | nindent 4 }}
  ports:
    {{- if .Values.truready.enabled }}
    - {name: truready-http, port: 80, targetPort: {{ .Values.truready.ports.http }}}
    {{- end }}
    {{- if .Values.webhook.enabled }}
    - {name: webhook, port: 443, targetPort: 9443}
    {{- end }}
{{- end }}
