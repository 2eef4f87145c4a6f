{{/* Reads the values. A template can return only text, so each of these returns JSON. */}}

{{/* The values, with the templates in them rendered. Takes the root context. */}}
{{- define "readygate.values" -}}
{{- $values := .Values.readygate }}
{{- $templates := pick $values "deployment" "checks" "pluginChecks" "earlyRoute" "services" "labels" "env" "envFrom" "volumeMounts" "rules" "clusterRules" }}
{{- $rendered := (include "readygate.render" (list . $templates) | fromJson).value }}
{{- range $key, $value := omit $values "global" }}
  {{- if not (hasKey $rendered $key) }}{{ $_ := set $rendered $key $value }}{{ end }}
{{- end }}
{{- /* Helm removes a value that is set to null, and does not put the default in its place. */}}
{{- range list "checks" "pluginChecks" "earlyRoute" "services" "rules" "clusterRules" }}
  {{- $_ := set $rendered . (get $rendered . | default list) }}
{{- end }}
{{- range list "labels" "wait" }}{{ $_ := set $rendered . (get $rendered . | default dict) }}{{ end }}
{{- toJson $rendered }}
{{- end }}

{{/* Takes (list ROOT VALUE). Each text is rendered by itself, so that the result is still one text. */}}
{{- define "readygate.render" -}}
{{- $root := first . }}
{{- $value := last . }}
{{- if kindIs "map" $value }}
  {{- $value = dict }}
  {{- range $key, $item := last . }}
    {{- $_ := set $value $key (include "readygate.render" (list $root $item) | fromJson).value }}
  {{- end }}
{{- else if kindIs "slice" $value }}
  {{- $value = list }}
  {{- range $item := last . }}
    {{- $value = append $value (include "readygate.render" (list $root $item) | fromJson).value }}
  {{- end }}
{{- else if and (kindIs "string" $value) (contains "{{" (toString $value)) }}
  {{- $value = tpl $value $root }}
{{- end }}
{{- dict "value" $value | toJson }}
{{- end }}

{{/* The configuration file, as YAML. Takes the root context. */}}
{{- define "readygate.config" -}}
{{- $values := include "readygate.values" . | fromJson }}
{{- $crds := include "readygate.crds" . | fromJson }}
{{- $checks := list }}
{{- $listed := dict }}
{{- range $check := concat $values.checks $values.pluginChecks }}
  {{- with $check.crd }}
    {{- $fields := ternary . (dict "name" .) (kindIs "map" .) }}
    {{- with get $crds $fields.name }}
      {{- $_ := set $listed $fields.name true }}
      {{- if not (or $fields.versions $fields.fingerprint) }}
        {{- $_ = set $fields "versions" .versions }}
        {{- $_ = set $fields "fingerprint" .fingerprint }}
        {{- $_ = set $check "crd" $fields }}
      {{- end }}
    {{- end }}
  {{- end }}
  {{- $checks = append $checks $check }}
{{- end }}
{{- range $name, $crd := $crds }}
  {{- if not (hasKey $listed $name) }}
    {{- $fields := dict "name" $name "versions" $crd.versions "fingerprint" $crd.fingerprint }}
    {{- $checks = append $checks (dict "crd" $fields) }}
  {{- end }}
{{- end }}
{{- $tested := dict }}
{{- range include "readygate.routes" $checks | fromJsonArray }}{{ $_ := set $tested .service true }}{{ end }}
{{- range $values.earlyRoute }}
  {{- $check := dict "route" . }}
  {{- /* Of several Services, some may serve no webhook, and the API server may never reach those. */}}
  {{- if gt (len $values.earlyRoute) 1 }}{{ $_ := set $check "maxWait" "30s" }}{{ end }}
  {{- if not (hasKey $tested .) }}{{ $checks = append $checks $check }}{{ end }}
{{- end }}
{{- if not $checks }}{{ fail "list the checks in readygate.checks, or set readygate.enabled to false" }}{{ end }}
{{- $config := dict "earlyRoute" $values.earlyRoute "checks" $checks }}
{{- with $values.deployment }}{{ $_ := set $config "deployment" . }}{{ end }}
{{- toYaml $config }}
{{- end }}
