{{- if .Values.crd.enabled }}
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: widgets.{{ .Values.group }}
  annotations:
    helm.sh/resource-policy: keep
spec:
  group: {{ .Values.group }}
  scope: Namespaced
  names: {kind: Widget, listKind: WidgetList, plural: widgets, singular: widget}
  conversion:
    strategy: Webhook
    webhook:
      conversionReviewVersions: [v1]
      clientConfig:
        {{- include "widget-operator.clientConfig" (dict "root" . "path" "/convert") | nindent 8 }}
  versions:
    {{- range $version, $field := dict "v1" "count" "v2" "size" }}
    - name: {{ $version }}
      served: true
      storage: {{ eq $version "v1" }}
      subresources:
        status: {}
      schema:
        openAPIV3Schema:
          type: object
          required: [spec]
          properties:
            spec:
              type: object
              required: [{{ $field }}]
              properties:
                {{ $field }}: {type: integer, format: int32}
                {{- with $.Values.crd.extraFields }}
                {{- toYaml . | nindent 16 }}
                {{- end }}
            status:
              type: object
              properties:
                observedGeneration: {type: integer, format: int64}
                reconciledBy: {type: string}
                edition: {type: string}
                phase: {type: string}
                spoiled: {type: boolean}
                conditions:
                  type: array
                  items: {type: object, x-kubernetes-preserve-unknown-fields: true}
    {{- end }}
{{- end }}
