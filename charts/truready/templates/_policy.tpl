{{/* The policy's text. */}}
{{- define "truready.policy" -}}
{{- $policy := (.root | default .).Values.truready.policy | default .policy }}
{{- if not $policy }}
{{- include "truready.refuse" "truready.policy is empty: give it at least one check" }}
{{- end }}
{{- $text := kindIs "string" $policy | ternary $policy (toYaml $policy) }}
{{- if gt (len $text) 131000 }}
{{- include "truready.refuse" "truready.policy is too long: Linux allows an environment variable 128 KiB" }}
{{- end }}
{{- $text }}
{{- end }}

{{/* The policy's checks, as JSON. Refuses a policy that does not fit truready.kinds. */}}
{{- define "truready.checks" -}}
{{- $text := include "truready.policy" . | trimPrefix "\ufeff" }}
{{- $policy := dict }}
{{- range regexSplit "(?m)^---[ \t\r]*(#.*)?$" $text -1 }}
  {{- with fromYaml . }}
    {{- with .Error }}{{ include "truready.refuse" (print "truready.policy is not valid YAML: " .) }}{{ end }}
    {{- if $policy }}{{ include "truready.refuse" "truready.policy has a second document: keep all checks in one" }}{{ end }}
    {{- $policy = . }}
  {{- end }}
{{- end }}
{{- range $key, $_ := omit $policy "checks" "workload" }}
  {{- include "truready.refuse" (print "truready.policy: " $key ": unknown key; the checks belong under checks") }}
{{- end }}
{{- $most := include "truready.maxChecks" . | int }}
{{- if not (and (kindIs "slice" $policy.checks) $policy.checks) }}
  {{- include "truready.refuse" "truready.policy has no list of checks: give it at least one" }}
{{- else if gt (len $policy.checks) $most }}
  {{- include "truready.refuse" (print "truready.policy has more than " $most " checks") }}
{{- end }}
{{- $kinds := include "truready.kinds" . | fromYaml }}
{{- /* To the sidecar, y, n, 1e3, 0o7 and 08 are text. To Helm, they are not. */}}
{{- $loose := regexMatch `(?m)(^|[:-] +|[\[{,]\s*)([yYnN]|[-+]?[0-9._]+[eE][-+]?[0-9]+|[-+]?0[oOXB][0-9a-fA-F_]+|[-+]?0[0-9_]*[89][0-9_]*)\s*([,\]}#]|$)` $text }}
{{- range $index, $check := $policy.checks }}
  {{- $place := printf "truready.policy: checks[%d]" $index }}
  {{- if not (kindIs "map" $check) }}
    {{- include "truready.refuse" (print $place ": must be a mapping, as in '- phase: config'") }}
  {{- end }}
  {{- $own := list }}
  {{- range $kind, $_ := $kinds }}{{ if hasKey $check $kind }}{{ $own = append $own $kind }}{{ end }}{{ end }}
  {{- /* A tls check has a key webhook of its own. */}}
  {{- if has "tls" $own }}{{ $own = without $own "webhook" }}{{ end }}
  {{- if ne (len $own) 1 }}
    {{- include "truready.refuse" (printf "%s has the keys [%s], and needs exactly one of the kinds %s" $place (keys $check | sortAlpha | join ", ") (keys $kinds | sortAlpha | join ", ")) }}
  {{- end }}
  {{- $kind := first $own }}
  {{- with include "truready.mistake" (dict "value" $check "schema" (get $kinds $kind) "loose" $loose) }}
    {{- /* A URL, which may hold a secret, is left out. */}}
    {{- $subject := $check.name | default (get $check $kind) | toString | regexFind `^[-\w./]+$` }}
    {{- include "truready.refuse" (printf "%s%s (in the %s)" $place . (print $kind " check " $subject | trim)) }}
  {{- end }}
{{- end }}
{{- toJson $policy.checks }}
{{- end }}

{{/* Ends the render with a message. `helm lint` passes over `fail`, but not a missing template. */}}
{{- define "truready.refuse" -}}
{{- fail . }}{{ include . . }}
{{- end }}
