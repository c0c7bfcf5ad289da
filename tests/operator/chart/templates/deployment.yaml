apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ .Release.Name }}
  namespace: {{ .Release.Namespace }}
  labels:
    {{- include "widget-operator.labels" . | nindent 4 }}
spec:
  replicas: {{ .Values.replicas }}
  {{- with .Values.strategy }}
  strategy:
    {{- toYaml . | nindent 4 }}
  {{- end }}
  selector:
    matchLabels:
      {{- include "widget-operator.labels" . | nindent 6 }}
  template:
    metadata:
      labels:
        {{- include "widget-operator.labels" . | nindent 8 }}
      annotations:
        kubectl.kubernetes.io/default-container: manager
        {{- with .Values.podAnnotations }}
        {{- toYaml . | nindent 8 }}
        {{- end }}
    spec:
      serviceAccountName: {{ .Release.Name }}
      terminationGracePeriodSeconds: {{ .Values.terminationGracePeriodSeconds }}
      securityContext:
        runAsNonRoot: true
        {{- if .Values.config }}
        fsGroup: 2000
        {{- end }}
      containers:
        - name: manager
          image: {{ .Values.image.repository }}:{{ .Values.image.tag }}
          imagePullPolicy: {{ .Values.image.pullPolicy }}
          command: [{{ .Values.program }}]
          args:
            - --api-group={{ .Values.group }}
            - --namespace={{ .Release.Namespace }}
            - --metrics-bind-address={{ .Values.metricsAddress }}
            - --health-probe-bind-address=:8081
            - --webhook-cert-path=/certs
            - --validate-path={{ .Values.validatePath }}
            {{- with .Values.leaderElection }}
            - --leader-elect{{ if not .enabled }}=false{{ end }}
            - --leader-election-id={{ .leaseName | default $.Release.Name }}
            - --leader-elect-lease-duration={{ .leaseDuration }}
            - --leader-elect-renew-deadline={{ .renewDeadline }}
            - --leader-elect-retry-period={{ .retryPeriod }}
            {{- end }}
            {{- if .Values.config }}
            - --flags-file=/config/flags
            {{- end }}
            {{- range .Values.extraArgs }}
            - {{ quote . }}
            {{- end }}
          ports:
            - {name: metrics, containerPort: 8080}
            - {name: health, containerPort: 8081}
            - {name: webhook-server, containerPort: 9443}
          {{- with pick .Values "livenessProbe" "readinessProbe" "resources" "lifecycle" "env" }}
          {{- toYaml . | nindent 10 }}
          {{- end }}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: certs, mountPath: /certs, readOnly: true}
            {{- if .Values.config }}
            - {name: config, mountPath: /config}
            {{- end }}
      volumes:
        {{- if .Values.config }}
        - name: config
          configMap: {name: {{ .Release.Name }}, defaultMode: 0600}
        {{- end }}
        - name: certs
          secret: {secretName: {{ .Release.Name }}-tls{{ .Values.tls.secretSuffix }} }
