{{/* What the checks need to know of the CRDs in crdFiles, as JSON by name. Takes the root context. */}}
{{- define "readygate.crds" -}}
{{- $crds := dict }}
{{- range $pattern := .Values.readygate.crdFiles }}
  {{- $texts := list }}
  {{- if hasPrefix "templates/" $pattern }}
    {{- $texts = list (include (print (trimSuffix "templates" $.Template.BasePath) $pattern) $) }}
  {{- else }}
    {{- range $_, $bytes := $.Files.Glob $pattern }}{{ $texts = append $texts (toString $bytes) }}{{ end }}
    {{- if not $texts }}
      {{- $files := list }}
      {{- range $path, $_ := $.Files }}{{ $files = append $files $path }}{{ end }}
      {{- fail (printf "readygate.crdFiles: %q matches no file; the chart has: %s" $pattern (join ", " $files | default "none")) }}
    {{- end }}
  {{- end }}
  {{- range $text := regexSplit "(?m)^\\x{feff}?---.*$" (join "\n---\n" $texts) -1 }}
    {{- $crd := fromYaml $text }}
    {{- with $crd.Error }}{{ fail (printf "readygate.crdFiles: %s: %s" $pattern .) }}{{ end }}
    {{- if eq (toString $crd.kind) "CustomResourceDefinition" }}
      {{- $_ := set $crds $crd.metadata.name (include "readygate.crdSummary" $crd | fromJson) }}
    {{- end }}
  {{- end }}
{{- end }}
{{- toJson $crds }}
{{- end }}

{{/* The fingerprint is the one that `readygate inject` writes. Takes a CRD. */}}
{{- define "readygate.crdSummary" -}}
{{- $versions := list }}
{{- $paths := dict }}
{{- range .spec.versions }}
  {{- if .served }}
    {{- $versions = append $versions .name }}
    {{- include "readygate.addFieldPaths" (list $paths .name (default dict .schema).openAPIV3Schema) }}
  {{- end }}
{{- end }}
{{- $names := .spec.names }}
{{- $hash := keys $paths | sortAlpha | join "\n" | sha256sum | trunc 8 }}
{{- dict
  "versions" $versions
  "fingerprint" (printf "%d-fields-%s" (len $paths) $hash)
  "names" (concat (list $names.plural (lower $names.kind) $names.singular) ($names.shortNames | default list) | compact)
  "namespaced" (eq .spec.scope "Namespaced")
  "converts" (not (empty (default dict .spec.conversion).webhook))
  | toJson }}
{{- end }}

{{/* Adds the path of each field as a key of PATHS. Takes (list PATHS PREFIX SCHEMA). */}}
{{- define "readygate.addFieldPaths" -}}
{{- $paths := first . }}
{{- $prefix := index . 1 }}
{{- $schema := last . }}
{{- if kindIs "map" $schema }}
  {{- if $schema.items }}
    {{- include "readygate.addFieldPaths" (list $paths $prefix $schema.items) }}
  {{- else }}
    {{- range $key, $inner := $schema.properties }}
      {{- $_ := set $paths (print $prefix "." $key) true }}
      {{- include "readygate.addFieldPaths" (list $paths (print $prefix "." $key) $inner) }}
    {{- end }}
    {{- with $schema.additionalProperties }}
      {{- include "readygate.addFieldPaths" (list $paths (print $prefix ".*") .) }}
    {{- end }}
  {{- end }}
{{- end }}
{{- end }}
