{{/* The admission policy that confines the gate's writes, and its binding. Takes (list ROOT NAME STATE). */}}
{{- define "readygate.policy" -}}
{{- $metadata := include "readygate.clusterMetadata" (list (first .) (index . 1)) | fromJson }}
{{- with (last .).confined }}
{{- $rules := list }}
{{- range $key, $names := . }}
  {{- $parts := splitn " " 2 $key }}
  {{- $rules = append $rules (dict
    "apiGroups" (list $parts._0)
    "apiVersions" (list "*")
    "resources" (list $parts._1)
    "resourceNames" (uniq $names | sortAlpha)
    "operations" (list "CREATE" "UPDATE")) }}
{{- end }}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata: {{ toJson $metadata }}
spec:
  matchConstraints: {resourceRules: {{ toJson $rules }}}
  {{- include "readygate.policySpec" . | nindent 2 }}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata: {{ toJson $metadata }}
spec: {policyName: {{ toJson $metadata.name }}, validationActions: [Deny]}
{{- end }}
{{- end }}

{{/* Adds an object to the policy, in the mapping `confined` in STATE. Takes (list STATE GROUP PLURAL NAME). */}}
{{- define "readygate.confine" -}}
{{- if and (eq (index . 1) "admissionregistration.k8s.io") (contains "admissionpolic" (index . 2)) }}
  {{- fail (printf "no policy can confine the right to write %s; leave it out of the sample" (index . 2)) }}
{{- end }}
{{- $confined := (first .).confined }}
{{- $key := ternary "* *" (printf "%s %s" (index . 1) (index . 2)) (eq (last .) "readygate-probe") }}
{{- $_ := set $confined $key (append (get $confined $key | default list) (last .)) }}
{{- end }}
