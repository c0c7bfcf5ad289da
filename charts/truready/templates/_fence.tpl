{{/*
The admission policy of a forced handover, from a dict of namespace and lease. A test holds it
equal to what `truready rbac` prints.
*/}}
{{- define "truready.fence" -}}
{{- $name := printf "truready.%s.%s" .namespace .lease }}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: {{ quote $name }}
spec:
  failurePolicy: Ignore
  matchConstraints:
    namespaceSelector:
      matchLabels: {kubernetes.io/metadata.name: {{ quote .namespace }}}
    resourceRules:
      - apiGroups: [coordination.k8s.io]
        apiVersions: [v1]
        operations: [UPDATE]
        resources: [leases]
        resourceNames: [{{ quote .lease }}]
  variables:
    - name: notes
      expression: oldObject.metadata.?annotations.orValue({})
    - name: writer
      expression: >-
        object.spec.?holderIdentity.orValue('') != '' ? object.spec.holderIdentity
        : oldObject.spec.?holderIdentity.orValue('')
    - name: exempt
      expression: >-
        object.spec == oldObject.spec || variables.notes[?'truready.dev/format'].orValue('') != '1'
    {{- range list "next" "barred" }}
    - name: {{ . }}
      expression: "variables.notes[?'truready.dev/{{ . }}'].orValue('').split(',', 17)\
        .filter(text, text.matches('^[a-z0-9][-a-z0-9.]* (cooperative|forced) [1-9][0-9]{0,3} [-0-9T:]{19}Z$'))\
        .map(text, text.split(' '))\
        .filter(hold, hold[1] == 'forced' && timestamp(object.spec.renewTime) < timestamp(hold[3]))\
        .map(hold, hold[0])"
    {{- end }}
  validations:
    - message: the truready fence is in force
      expression: >-
        !request.dryRun || !('truready.dev/fence-test' in object.metadata.?annotations.orValue({}))
    - message: truready has reserved this Lease for the trial of another pod
      expression: variables.exempt || variables.next.all(who, variables.writer.contains(who))
    - message: truready has barred this revision, which failed its trial
      expression: variables.exempt || !variables.barred.exists(who, variables.writer.contains(who))
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: {{ quote $name }}
spec:
  policyName: {{ quote $name }}
  validationActions: [Deny]
{{- end }}
