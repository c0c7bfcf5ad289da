apiVersion: v1
kind: Secret
metadata:
  name: {{ .Release.Name }}-tls{{ .Values.tls.secretSuffix }}
  namespace: {{ .Release.Namespace }}
type: kubernetes.io/tls
data:
  tls.crt: {{ required "tls.certificate is required" .Values.tls.certificate | b64enc }}
  tls.key: {{ required "tls.key is required" .Values.tls.key | b64enc }}
---
apiVersion: v1
kind: Service
metadata:
  name: {{ .Release.Name }}
  namespace: {{ .Release.Namespace }}
spec:
  selector:
    {{- include "widget-operator.labels" . | nindent 4 }}
  ports:
    - {name: webhook, port: 443, targetPort: 9443}
    - {name: metrics, port: 8080, targetPort: 8080}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
metadata:
  name: widgets.{{ .Values.group }}
webhooks:
  - name: widgets.{{ .Values.group }}
    admissionReviewVersions: [v1]
    failurePolicy: Fail
    sideEffects: None
    clientConfig:
      {{- include "widget-operator.clientConfig" (dict "root" . "path" .Values.validatePath) | nindent 6 }}
    rules:
      - apiGroups: [{{ .Values.group }}]
        apiVersions: [v2]
        operations: [CREATE, UPDATE]
        resources: [widgets]
