{{- $name := include "injector.name" . }}
{{- $check := dict "tls" 9443 "webhook" (include "injector.webhookName" .) "onFailure" "restart" }}
{{- $truready := dict "root" . "volumes" true "name" $name "serviceAccount" $name "policy" (dict "checks" (list $check)) }}
{{- $selector := include "injector.selector" . | fromYaml }}
{{- $image := .Values.truready.image -}}
apiVersion: v1
kind: ServiceAccount
metadata: {{ include "injector.metadata" . }}
---
apiVersion: v1
kind: Service
metadata: {{ include "injector.metadata" . }}
spec:
  selector: {{ include "injector.selector" . }}
  ports: [{name: webhook, port: 443, targetPort: 9443}]
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: {{ include "injector.metadata" . }}
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector: {matchLabels: {{ include "injector.selector" . }}}
---
apiVersion: apps/v1
kind: Deployment
metadata: {{ include "injector.metadata" . }}
spec:
  replicas: {{ .Values.replicas }}
  {{- include "truready.minReadySeconds" $truready | nindent 2 }}
  strategy:
    rollingUpdate: {maxSurge: 1, maxUnavailable: 0}
  selector: {matchLabels: {{ include "injector.selector" . }}}
  template:
    metadata:
      labels: {{ merge $selector (.Values.podLabels | default dict) | toJson }}
      annotations: {{ merge (dict "kubectl.kubernetes.io/default-container" "injector") (.Values.podAnnotations | default dict) | toJson }}
    spec:
      serviceAccountName: {{ quote $name }}
      {{- range $key, $value := pick .Values "imagePullSecrets" "nodeSelector" "tolerations" "affinity" }}
      {{ $key }}: {{ toJson $value }}
      {{- end }}
      priorityClassName: {{ .Values.priorityClassName | default (include "injector.webhookName" .) | quote }}
      topologySpreadConstraints:
        {{- range .Values.topologySpreadConstraints }}
        - {{ toJson . }}
        {{- else }}
        {{- range list "kubernetes.io/hostname" "topology.kubernetes.io/zone" }}
        - topologyKey: {{ . }}
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          labelSelector: {matchLabels: {{ include "injector.selector" $ }}}
        {{- end }}
        {{- end }}
      volumes:
        - {name: certificates, secret: {secretName: {{ quote $name }}}}
        {{- include "truready.volumes" $truready | nindent 8 }}
      {{- with include "truready.initContainers" $truready }}
      initContainers: {{- nindent 8 . }}
      {{- end }}
      containers:
        - name: injector
          image: {{ include "truready.image" $image | quote }}
          imagePullPolicy: {{ $image.pullPolicy }}
          args:
            - injector
            - --certificates=/certificates
            - {{ include "truready.image" $image | printf "--image=%s" | quote }}
            - --image-pull-policy={{ $image.pullPolicy }}
            - --mode={{ .Values.truready.mode }}
          env: {{- include "truready.env" $truready | nindent 12 }}
          ports: [{name: webhook, containerPort: 9443}]
          volumeMounts: [{name: certificates, mountPath: /certificates, readOnly: true}]
          {{- include "truready.probes" $truready | nindent 10 }}
          # A deleted pod answers on until it has left the Service.
          lifecycle: {preStop: {exec: {command: [python, -Sc, "import time; time.sleep(5)"]}}}
          terminationMessagePolicy: FallbackToLogsOnError
          resources: {{ toJson .Values.resources }}
          securityContext: {{ toJson .Values.truready.securityContext }}
        {{- include "truready.containers" $truready | nindent 8 }}
{{- include "truready.rbac" $truready }}
