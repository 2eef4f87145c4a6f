{{/* The RBAC rules that the checks need. Each template adds to the lists `ClusterRole` and `Role` in STATE. */}}

{{/* Takes (list STATE ROLE_KIND GROUP PLURAL VERBS NAMES). With no names, the rule covers every object. */}}
{{- define "readygate.addRule" -}}
{{- $state := first . }}
{{- $rule := dict "apiGroups" (list (index . 2)) "resources" (list (index . 3)) "verbs" (splitList " " (index . 4)) }}
{{- with compact (last .) }}{{ $_ := set $rule "resourceNames" . }}{{ end }}
{{- $_ := set $state (index . 1) (append (get $state (index . 1)) $rule | uniq) }}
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
      {{- else if ne $kind "api" }}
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

{{/*
Takes (list STATE SPELLING NAMESPACE VERBS NAME). It adds nothing for a kind that is neither built in nor in
crdFiles, or for an object in another namespace.
*/}}
{{- define "readygate.addRuleForKind" -}}
{{- $state := first . }}
{{- $spelling := lower (index . 1) }}
{{- $kinds := include "readygate.builtInKinds" . | fromYamlArray }}
{{- range $name, $crd := $state.crds }}
  {{- $parts := splitn "." 2 $name }}
  {{- $kinds = append $kinds (dict "group" $parts._1 "names" (list $parts._0 (lower $crd.kind)) "namespaced" $crd.namespaced) }}
{{- end }}
{{- range $kind := $kinds }}
  {{- $isMeant := false }}
  {{- range $kind.names }}{{ $isMeant = or $isMeant (has $spelling (list . (print . "." $kind.group))) }}{{ end }}
  {{- $isInReach := or (not $kind.namespaced) (eq (index $ 2 | default $state.namespace) $state.namespace) }}
  {{- if and $isMeant $isInReach }}
    {{- $role := ternary "Role" "ClusterRole" $kind.namespaced }}
    {{- include "readygate.addRule" (list $state $role $kind.group (first $kind.names) (index $ 3) (list (last $))) }}
  {{- end }}
{{- end }}
{{- end }}
