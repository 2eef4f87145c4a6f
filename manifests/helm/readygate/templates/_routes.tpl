{{/* The service and port of each `route` check, also inside `any`, as JSON. Takes a list of checks. */}}
{{- define "readygate.routes" -}}
{{- $routes := list }}
{{- range . }}
  {{- with .route }}
    {{- $fields := ternary . (dict "service" .) (kindIs "map" .) }}
    {{- $routes = append $routes (dict "service" (toString $fields.service) "port" ($fields.port | default 443 | int)) }}
  {{- end }}
  {{- with .any }}
    {{- $fields := ternary . (dict "checks" .) (kindIs "map" .) }}
    {{- $routes = concat $routes (include "readygate.routes" $fields.checks | fromJsonArray) | default list }}
  {{- end }}
{{- end }}
{{- uniq $routes | toJson }}
{{- end }}

{{/* The test webhooks of the `route` checks. No real request matches them. Takes (list ROOT CHECKS). */}}
{{- define "readygate.testWebhooks" -}}
{{- $root := first . }}
{{- $namespace := $root.Release.Namespace }}
{{- with include "readygate.routes" (last .) | fromJsonArray }}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
metadata: {{ include "readygate.clusterMetadata" (list $root (include "readygate.name" $root)) }}
webhooks:
  {{- range . }}
  - name: {{ printf "%d.%s.route.readygate.local" (int .port) .service | toJson }}
    clientConfig:
      service: {namespace: {{ toJson $namespace }}, name: {{ toJson .service }}, port: {{ int .port }}}
    rules:
      - {apiGroups: [""], apiVersions: [v1], resources: [services], operations: [UPDATE]}
    objectSelector:
      matchLabels:
        readygate/route-test: {{ int .port | toString | toJson }}
        readygate/namespace: {{ toJson $namespace }}
    matchConditions:
      - {name: only-the-test, expression: {{ printf "request.dryRun && request.name == '%s'" .service | toJson }}}
    failurePolicy: Fail
    sideEffects: None
    admissionReviewVersions: [v1]
  {{- end }}
{{- end }}
{{- end }}
