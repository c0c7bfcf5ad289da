{{- $selector := include "injector.selector" . | fromYaml }}
{{- include "truready.monitoring" (dict "root" . "name" (include "injector.name" .) "selector" $selector) }}
