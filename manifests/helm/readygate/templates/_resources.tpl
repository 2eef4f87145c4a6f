{{/* The ConfigMap, RBAC and optional Job. Takes (list . SERVICE_ACCOUNT_NAME). */}}
{{- define "readygate.resources" -}}
{{- $root := first . }}
{{- $values := $root.Values.readygate }}
{{- $name := include "readygate.name" $root }}
{{- if not $values.checks }}{{ fail "list the checks in readygate.checks" }}{{ end }}
{{- $watch := list "list" "watch" }}
{{- $clusterRules := $values.clusterRules }}
{{- $rules := append $values.rules (dict "apiGroups" (list "") "resources" (list "events") "verbs" (list "create")) }}
{{- $watched := dict
  "crd" (dict "apiGroups" (list "apiextensions.k8s.io") "resources" (list "customresourcedefinitions"))
  "admission" (dict "apiGroups" (list "admissionregistration.k8s.io") "resources" (list "validatingwebhookconfigurations" "mutatingwebhookconfigurations")) }}
{{- with $values.earlyRoute }}
  {{- $rules = append $rules (dict "apiGroups" (list "") "resources" (list "services") "resourceNames" . "verbs" (list "patch")) }}
  {{- $rules = append $rules (dict "apiGroups" (list "") "resources" (list "pods") "verbs" $watch) }}
{{- end }}
{{- range $check := $values.checks }}
  {{- range $kind, $rule := $watched }}
    {{- with get $check $kind }}
      {{- $fields := ternary . (dict "name" .) (kindIs "map" .) }}
      {{- $clusterRules = append $clusterRules (merge (dict "resourceNames" (list $fields.name) "verbs" $watch) $rule) }}
      {{- if eq (toString $fields.dryRun) "true" }}
        {{- $parts := splitn "." 2 $fields.name }}
        {{- $clusterRules = append $clusterRules (dict "apiGroups" (list $parts._1) "resources" (list $parts._0) "resourceNames" (list "readygate-probe") "verbs" (list "create" "patch")) }}
      {{- end }}
      {{- if not (or $fields.port (eq (toString $fields.conversion) "false")) }}
        {{- $rules = append $rules (dict "apiGroups" (list "") "resources" (list "services") "verbs" $watch) }}
        {{- $rules = append $rules (dict "apiGroups" (list "discovery.k8s.io") "resources" (list "endpointslices") "verbs" $watch) }}
        {{- $rules = append $rules (dict "apiGroups" (list "") "resources" (list "pods") "verbs" (list "get")) }}
      {{- end }}
    {{- end }}
  {{- end }}
{{- end -}}
apiVersion: v1
kind: ConfigMap
metadata: {{ dict "name" $name "namespace" $root.Release.Namespace | toJson }}
data:
  config.yaml: {{ include "readygate.config" $root | toJson }}
{{ include "readygate.grant" (list $root $name (last .) $clusterRules (uniq $rules)) }}
{{- if $values.wait.samples }}
{{ include "readygate.waitJob" $root }}
{{- end }}
{{- end }}

{{/* Roles and bindings. Takes (list ROOT NAME ACCOUNT CLUSTER_RULES RULES). */}}
{{- define "readygate.grant" -}}
{{- $namespace := (first .).Release.Namespace }}
{{- $subject := dict "kind" "ServiceAccount" "name" (index . 2) "namespace" $namespace }}
{{- $apiServers := dict "apiGroups" (list "discovery.k8s.io") "resources" (list "endpointslices") "resourceNames" (list "kubernetes") "verbs" (list "get") }}
{{- $metadata := dict "ClusterRole" (dict "name" (printf "%s:%s" $namespace (index . 1))) "Role" (dict "name" (index . 1) "namespace" $namespace) }}
{{- range $kind, $rules := dict "ClusterRole" (append (index . 3) $apiServers) "Role" (index . 4) }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}
metadata: {{ get $metadata $kind | toJson }}
rules: {{ toJson $rules }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}Binding
metadata: {{ get $metadata $kind | toJson }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: {{ $kind }}, name: {{ (get $metadata $kind).name | toJson }}}
subjects: [{{ toJson $subject }}]
{{- end }}
{{- end }}
