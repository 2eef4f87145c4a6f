{{/* The RBAC rules that the checks need. Each template adds to the lists `ClusterRole` and `Role` in STATE. */}}

{{/* Takes (list STATE ROLE_KIND GROUP PLURAL VERBS NAMES). With no names, the rule covers every object. */}}
{{- define "readygate.addRule" -}}
{{- $state := first . }}
{{- $rule := dict "apiGroups" (list (index . 2)) "resources" (list (index . 3)) "verbs" (splitList " " (index . 4)) }}
{{- with compact (last .) }}{{ $_ := set $rule "resourceNames" . }}{{ end }}
{{- $_ := set $state (index . 1) (append (get $state (index . 1)) $rule | uniq) }}
{{- if has "patch" $rule.verbs }}
  {{- range last . }}{{ include "readygate.confine" (list $state (index $ 2) (index $ 3) (toString .)) }}{{ end }}
{{- end }}
{{- end }}

{{/* Takes (list STATE CHECKS). */}}
{{- define "readygate.addRulesForChecks" -}}
{{- $state := first . }}
{{- $mainFields := dict "crd" "name" "admission" "name" "route" "service" "api" "resource" "resource" "ref" "apply" "file" "any" "checks" }}
{{- range $check := last . }}
  {{- range $kind, $mainField := $mainFields }}
    {{- with get $check $kind }}
      {{- $fields := ternary . (dict $mainField .) (kindIs "map" .) }}
      {{- if has $kind (list "crd" "route" "api" "apply") }}
        {{- include "readygate.addRule" (list $state "ClusterRole" "discovery.k8s.io" "endpointslices" "get" (list "kubernetes")) }}
      {{- end }}
      {{- if eq $kind "any" }}
        {{- include "readygate.addRulesForChecks" (list $state $fields.checks) }}
      {{- else }}
        {{- include (print "readygate.addRulesFor." $kind) (list $state $fields) }}
      {{- end }}
    {{- end }}
  {{- end }}
{{- end }}
{{- end }}

{{/* Each of the following takes (list STATE FIELDS). */}}

{{- define "readygate.addRulesFor.crd" -}}
{{- $state := first . }}
{{- $fields := last . }}
{{- $crd := get $state.crds $fields.name | default (dict "converts" true) }}
{{- include "readygate.addRule" (list $state "ClusterRole" "apiextensions.k8s.io" "customresourcedefinitions" "list watch" (list $fields.name)) }}
{{- if eq (toString $fields.dryRun) "true" }}
  {{- $parts := splitn "." 2 $fields.name }}
  {{- $role := ternary "Role" "ClusterRole" (eq (toString $crd.namespaced) "true") }}
  {{- include "readygate.addRule" (list $state $role $parts._1 $parts._0 "create patch" (list "readygate-probe")) }}
{{- end }}
{{- if and $crd.converts (ne (toString $fields.conversion) "false") }}
  {{- include "readygate.addRulesToFindWebhooks" . }}
{{- end }}
{{- end }}

{{- define "readygate.addRulesFor.admission" -}}
{{- range $plural := list "validatingwebhookconfigurations" "mutatingwebhookconfigurations" }}
  {{- include "readygate.addRule" (list (first $) "ClusterRole" "admissionregistration.k8s.io" $plural "list watch" (list (last $).name)) }}
{{- end }}
{{- include "readygate.addRulesToFindWebhooks" . }}
{{- end }}

{{- define "readygate.addRulesFor.api" -}}
{{- $parts := splitn "/" 2 (last .).resource }}
{{- range $group := list $parts._0 ((splitn "." 2 $parts._0)._1 | default "") }}
  {{- if and $parts._1 (contains "." $group) }}
    {{- $name := printf "%s.%s" $parts._1 $group }}
    {{- include "readygate.addRule" (list (first $) "ClusterRole" "apiregistration.k8s.io" "apiservices" "get" (list $name)) }}
  {{- end }}
{{- end }}
{{- end }}

{{- define "readygate.addRulesFor.route" -}}
{{- include "readygate.addRule" (list (first .) "Role" "" "services" "patch" (list (last .).service)) }}
{{- end }}

{{- define "readygate.addRulesToFindWebhooks" -}}
{{- $state := first . }}
{{- $fields := last . }}
{{- if not $fields.port }}
  {{- $names := $fields.services | default $state.services }}
  {{- include "readygate.addRule" (list $state "Role" "" "services" "list watch" (ternary $names (list $names) (kindIs "slice" $names))) }}
  {{- include "readygate.addRule" (list $state "Role" "discovery.k8s.io" "endpointslices" "list watch" list) }}
  {{- include "readygate.addRule" (list $state "Role" "" "pods" "get" list) }}
{{- end }}
{{- end }}

{{- define "readygate.addRulesFor.resource" -}}
{{- $fields := last . }}
{{- $ref := splitn "/" 2 $fields.ref }}
{{- include "readygate.addRuleForKind" (list (first .) $ref._0 $fields.namespace "list watch" $ref._1) }}
{{- end }}

{{- define "readygate.addRulesFor.apply" -}}
{{- $fields := last . }}
{{- with $fields.object }}
  {{- range $object := .items | default (list .) }}
    {{- $metadata := $object.metadata | default dict }}
    {{- $spelling := printf "%s.%s" $object.kind (regexReplaceAll "/?[^/]*$" $object.apiVersion "") | trimSuffix "." }}
    {{- $name := ternary $metadata.name "" (eq (toString $fields.keepName) "true") | default "readygate-probe" }}
    {{- include "readygate.addRuleForKind" (list (first $) $spelling $metadata.namespace "create patch" $name) }}
  {{- end }}
{{- end }}
{{- end }}

{{/* Takes (list STATE SPELLING NAMESPACE VERBS NAME). */}}
{{- define "readygate.addRuleForKind" -}}
{{- $state := first . }}
{{- $parts := splitn "." 2 (lower (index . 1)) }}
{{- $hasGroup := contains "." (index . 1) }}
{{- $group := regexReplaceAll `^v[0-9]+((alpha|beta)[0-9]+)?(\.|$)` ($parts._1 | default "") "" }}
{{- $kinds := include "readygate.builtInKinds" . | fromYamlArray }}
{{- range $name, $crd := $state.crds }}
  {{- $kinds = append $kinds (dict "group" (splitn "." 2 $name)._1 "names" $crd.names "namespaced" $crd.namespaced) }}
{{- end }}
{{- $kind := dict }}
{{- range reverse $kinds }}
  {{- if and (has $parts._0 .names) (or (not $hasGroup) (eq $group .group)) }}{{ $kind = . }}{{ end }}
{{- end }}
{{- $namespace := index . 2 | default $state.namespace }}
{{- if and $kind (or (not $kind.namespaced) (eq $namespace $state.namespace)) }}
  {{- $role := ternary "Role" "ClusterRole" $kind.namespaced }}
  {{- include "readygate.addRule" (list $state $role $kind.group (first $kind.names) (index . 3) (list (last .))) }}
{{- else }}
  {{- /* The user must have written the rule. */}}
  {{- $isHere := eq $namespace $state.namespace }}
  {{- $group = ternary $kind.group $group (not (empty $kind)) }}
  {{- $isGranted := false }}
  {{- range $rule := ternary $state.usersRules $state.usersClusterRules $isHere }}
    {{- $groups := $rule.apiGroups | default list }}
    {{- /* A kind that is not built in, and that has no group, may be in any group that has a dot. */}}
    {{- $hasItsGroup := ternary (has $group $groups) (contains "." (join "," $groups)) (not (empty (or $hasGroup $kind))) }}
    {{- $verbs := $rule.verbs | default list }}
    {{- $hasVerb := ternary (has "patch" $verbs) (or (has "get" $verbs) (has "list" $verbs)) (contains "patch" (index $ 3)) }}
    {{- if and (or (has "*" $groups) $hasItsGroup) (or $hasVerb (has "*" $verbs)) }}
      {{- $isGranted = true }}
      {{- if and (contains "patch" (index $ 3)) (has (last $) ($rule.resourceNames | default list)) }}
        {{- range $rule.resources }}{{ include "readygate.confine" (list $state $group . (last $)) }}{{ end }}
      {{- end }}
    {{- end }}
  {{- end }}
  {{- if not $isGranted }}
    {{- $why := ternary "it is neither built in nor in readygate.crdFiles" (print "it is in namespace " $namespace) $isHere }}
    {{- $lists := ternary "readygate.rules or readygate.clusterRules" "readygate.clusterRules" $isHere }}
    {{- $rule := printf "a rule for the API group %q with the verbs %q" $group (index . 3) }}
    {{- fail (printf "the chart cannot grant access to %s, because %s; add %s to %s" (index . 1) $why $rule $lists) }}
  {{- end }}
{{- end }}
{{- end }}
