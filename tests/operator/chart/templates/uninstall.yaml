{{- if .Values.uninstallHook }}
# It stands for a Job that would remove the operator's objects, and must never be made in a release.
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ .Release.Name }}-uninstalling
  namespace: {{ .Release.Namespace }}
  annotations:
    helm.sh/hook: pre-delete
{{- end }}
