{{/* The ConfigMap, RBAC, the test webhooks and the optional Job. Takes (list . SERVICE_ACCOUNT_NAME). */}}
{{- define "readygate.resources" -}}
{{- $root := first . }}
{{- if $root.Values.readygate.enabled }}
{{- $values := include "readygate.values" $root | fromJson }}
{{- $name := include "readygate.name" $root }}
{{- $config := include "readygate.config" $root }}
{{- $state := dict
  "ClusterRole" $values.clusterRules
  "Role" $values.rules
  "usersRules" (concat $values.clusterRules $values.rules | default list)
  "usersClusterRules" $values.clusterRules
  "confined" dict
  "namespace" $root.Release.Namespace
  "services" (concat $values.earlyRoute $values.services | default list)
  "crds" (include "readygate.crds" $root | fromJson) }}
{{- include "readygate.addRule" (list $state "Role" "" "events" "create" list) }}
{{- with $values.deployment }}
  {{- include "readygate.addRule" (list $state "Role" "apps" "deployments" "get" (list .)) }}
{{- end }}
{{- range $state.usersRules }}
  {{- if has "readygate-probe" (.resourceNames | default list) }}
    {{- include "readygate.confine" (list $state "" "" "readygate-probe") }}
  {{- end }}
{{- end }}
{{- range $values.earlyRoute }}
  {{- include "readygate.addRule" (list $state "Role" "" "services" "patch" (list .)) }}
  {{- include "readygate.addRule" (list $state "Role" "" "pods" "list watch" list) }}
{{- end }}
{{- include "readygate.addRulesForChecks" (list $state (fromYaml $config).checks) -}}
apiVersion: v1
kind: ConfigMap
metadata: {{ include "readygate.metadata" (list $root $name) }}
data:
  config.yaml: {{ toJson $config }}
{{ include "readygate.grant" (list $root $name (last .) $state) }}
{{- include "readygate.testWebhooks" (list $root (fromYaml $config).checks) }}
{{- if $values.wait.samples }}
{{ include "readygate.waitJob" $root }}
{{- end }}
{{- end }}
{{- end }}

{{/* As JSON. Takes (list ROOT NAME). */}}
{{- define "readygate.metadata" -}}
{{- $root := first . }}
{{- $labels := dict
  "app.kubernetes.io/component" "readygate"
  "app.kubernetes.io/instance" $root.Release.Name
  "app.kubernetes.io/managed-by" $root.Release.Service }}
{{- $labels = mergeOverwrite $labels (include "readygate.values" $root | fromJson).labels }}
{{- dict "name" (last .) "namespace" $root.Release.Namespace "labels" $labels | toJson }}
{{- end }}

{{/* The same for an object in no namespace, whose name must not be that of another install. */}}
{{- define "readygate.clusterMetadata" -}}
{{- $name := printf "%s.%s" (first .).Release.Namespace (last .) }}
{{- omit (include "readygate.metadata" (list (first .) $name) | fromJson) "namespace" | toJson }}
{{- end }}

{{/* The policy, roles and bindings. Takes (list ROOT NAME ACCOUNT STATE), where STATE has the rules for each kind of role. */}}
{{- define "readygate.grant" -}}
{{- $namespace := (first .).Release.Namespace }}
{{- $subject := dict "kind" "ServiceAccount" "name" (index . 2) "namespace" $namespace }}
{{- include "readygate.policy" (list (first .) (index . 1) (last .)) }}
{{- range $kind := list "ClusterRole" "Role" }}
{{- with $rules := get (last $) $kind }}
{{- $metadata := include "readygate.metadata" (list (first $) (index $ 1)) | fromJson }}
{{- if eq $kind "ClusterRole" }}
  {{- $metadata = set (omit $metadata "namespace") "name" (printf "%s:%s" $namespace $metadata.name) }}
{{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}
metadata: {{ toJson $metadata }}
rules: {{ toJson $rules }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}Binding
metadata: {{ toJson $metadata }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: {{ $kind }}, name: {{ toJson $metadata.name }}}
subjects: [{{ toJson $subject }}]
{{- end }}
{{- end }}
{{- end }}
