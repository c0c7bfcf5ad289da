{{- $name := include "injector.name" . }}
{{- $host := printf "%s.%s.svc" $name .Release.Namespace }}
{{- $data := dict }}
{{- if and (not .Values.certManager.enabled) (include "injector.seesCluster" .) }}
{{- $data = (lookup "v1" "Secret" .Release.Namespace $name).data }}
{{- if not $data }}
{{- $ca := genCA "truready-injector-ca" 3650 }}
{{- $own := genSignedCert "truready-injector" nil (list $host) 3650 $ca }}
{{- $data = dict "ca.crt" (b64enc $ca.Cert) "tls.crt" (b64enc $own.Cert) "tls.key" (b64enc $own.Key) }}
{{- end }}
apiVersion: v1
kind: Secret
metadata: {{ include "injector.metadata" . }}
type: kubernetes.io/tls
data: {{ toJson $data }}
{{- end }}
---
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingWebhookConfiguration
metadata:
  name: {{ include "injector.webhookName" . | quote }}
  labels: {{ include "injector.labels" . }}
  annotations:
    # Or AKS would rewrite namespaceSelector, and the next upgrade would conflict with that.
    admissions.enforcer/disabled: "true"
    {{- if .Values.certManager.enabled }}
    cert-manager.io/inject-ca-from: {{ printf "%s/%s" .Release.Namespace $name | quote }}
    {{- end }}
webhooks:
  - name: inject.truready.dev
    admissionReviewVersions: [v1]
    sideEffects: None
    failurePolicy: {{ .Values.failurePolicy }}
    timeoutSeconds: {{ .Values.timeoutSeconds }}
    clientConfig:
      service: {name: {{ quote $name }}, namespace: {{ quote .Release.Namespace }}, path: /review}
      {{- with get $data "ca.crt" }}
      caBundle: {{ . }}
      {{- end }}
    rules:
      - {apiGroups: [""], apiVersions: [v1], resources: [pods], operations: [CREATE]}
    {{- with .Values.namespaceSelector }}
    namespaceSelector: {{ toJson . }}
    {{- end }}
    # The API server applies this, so no other pod depends on the injector, nor do its own.
    objectSelector:
      matchLabels: {truready.dev/inject: "true"}
      matchExpressions:
        - {key: app.kubernetes.io/name, operator: NotIn, values: [truready-injector]}
