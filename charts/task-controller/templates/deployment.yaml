{{- $truready := dict "root" . "volumes" true "policy" (include "task-controller.policy" .) -}}
apiVersion: apps/v1
kind: Deployment
metadata: {{- include "task-controller.metadata" . | nindent 2 }}
spec:
  replicas: {{ .Values.replicas }}
  progressDeadlineSeconds: {{ .Values.progressDeadlineSeconds }}
  {{- include "truready.minReadySeconds" $truready | nindent 2 }}
  strategy:
    # No old pod goes until a new one is Ready.
    rollingUpdate: {maxSurge: 1, maxUnavailable: 0}
  selector:
    matchLabels: {{- include "task-controller.selector" . | nindent 6 }}
  template:
    metadata:
      labels: {{- include "task-controller.selector" . | nindent 8 }}
      annotations: {{ merge (dict "kubectl.kubernetes.io/default-container" "controller") .Values.podAnnotations | toJson }}
    spec:
      serviceAccountName: {{ include "task-controller.name" . | quote }}
      {{- with pick .Values "imagePullSecrets" "nodeSelector" "tolerations" "affinity" }}
      {{- range $key, $value := . }}{{ if $value }}
      {{ $key }}: {{ toJson $value }}
      {{- end }}{{ end }}
      {{- end }}
      {{- with include "truready.initContainers" $truready }}
      initContainers: {{- nindent 8 . }}
      {{- end }}
      {{- if or .Values.webhook.enabled .Values.truready.enabled }}
      volumes:
        {{- if .Values.webhook.enabled }}
        - name: webhook
          secret: {secretName: {{ quote .Values.webhook.secretName }}, optional: true}
        {{- end }}
        {{- include "truready.volumes" $truready | nindent 8 }}
      {{- end }}
      containers:
        - name: controller
          image: {{ include "truready.image" .Values.image | quote }}
          imagePullPolicy: {{ .Values.image.pullPolicy }}
          ports:
            - {name: metrics, containerPort: 8080}
          {{- if .Values.webhook.enabled }}
            - {name: webhook, containerPort: 9443}
          volumeMounts:
            - {name: webhook, mountPath: /etc/webhook, readOnly: true}
          {{- end }}
          env:
            # Here and not in a ConfigMap: an old pod that restarts must not load the new config.
            - name: TASK_CONTROLLER_CONFIG
              value: {{ include "task-controller.config" . | include "truready.literal" }}
            {{- include "truready.env" $truready | nindent 12 }}
          {{- include "truready.probes" $truready | nindent 10 }}
          terminationMessagePolicy: FallbackToLogsOnError
          resources: {{ toJson .Values.resources }}
          securityContext: {{- include "task-controller.securityContext" . | nindent 12 }}
        {{- include "truready.containers" $truready | nindent 8 }}
