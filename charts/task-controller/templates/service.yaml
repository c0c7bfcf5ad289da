{{- if .Values.truready.enabled -}}
apiVersion: v1
kind: Service
metadata: {{- include "task-controller.metadata" . | nindent 2 }}
spec:
  selector: {{- include "task-controller.selector" . | nindent 4 }}
  ports:
    - {name: truready-http, port: 80, targetPort: {{ .Values.truready.ports.http }}}
{{- end }}
