{{- $selector := include "task-controller.selector" . | fromYaml }}
{{- include "truready.monitoring" (dict "root" . "name" (include "task-controller.name" .) "selector" $selector) }}
