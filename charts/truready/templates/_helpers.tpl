{{/*
Every template takes the chart's root context, or a dict of:
  root     the root context
  policy   the chart's policy, as a mapping or as text; the value truready.policy replaces it
  volumes  true if the pod includes truready.volumes, which hold the suspend switch
*/}}

{{/* An image reference, from a dict of repository, tag and digest. */}}
{{- define "truready.image" -}}
{{- required "an image has no repository: build it, push it, and set truready.image.repository (or, for the controller, image.repository)" .repository }}
{{- if .digest }}@{{ .digest }}{{ else }}:{{ .tag }}{{ end }}
{{- end }}

{{/* A quoted env value that kubelet passes on as it is: it would expand $(NAME) and halve $$. */}}
{{- define "truready.literal" -}}
{{- replace "$" "$$" . | toJson }}
{{- end }}

{{/* A name, shortened if it is too long for an object. */}}
{{- define "truready.fitted" -}}
{{- if le (len .) 253 }}{{ . }}{{ else }}{{ trunc 243 . }}{{ sha256sum . | trunc 10 }}{{ end }}
{{- end }}
