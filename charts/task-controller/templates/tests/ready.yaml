{{- if .Values.truready.enabled -}}
{{- $name := include "task-controller.name" . -}}
apiVersion: v1
kind: Pod
metadata:
  name: {{ printf "%s-test" $name | quote }}
  namespace: {{ quote .Release.Namespace }}
  annotations:
    helm.sh/hook: test
    helm.sh/hook-delete-policy: before-hook-creation
spec:
  restartPolicy: Never
  automountServiceAccountToken: false
  imagePullSecrets: {{ toJson .Values.imagePullSecrets }}
  containers:
    - name: ready
      image: {{ include "truready.image" .Values.truready.image | quote }}
      imagePullPolicy: {{ .Values.truready.image.pullPolicy }}
      command:
        - python
        - -c
        - |
          import http.client, sys, time
          for _ in range(15):  # a Service learns of a Ready pod a moment late
              try:
                  service = http.client.HTTPConnection(sys.argv[1], 80, timeout=2)
                  service.request("GET", "/readyz?verbose")
                  answer = service.getresponse()
                  print(answer.read().decode())
                  sys.exit(answer.status != 200)
              except OSError as error:
                  print("no Ready pod behind the Service:", error)
                  time.sleep(1)
          sys.exit(1)
        - $({{ $name | upper | replace "-" "_" }}_SERVICE_HOST)
      securityContext: {{- include "task-controller.securityContext" . | nindent 8 }}
{{- end }}
