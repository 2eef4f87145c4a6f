{{/* The Job has an account of its own, so that the operator's gains nothing by it. */}}
{{- define "readygate.waitJob" -}}
{{- $name := printf "%s-wait" (include "readygate.name" .) }}
{{- $metadata := dict "name" $name "namespace" .Release.Namespace }}
{{- $objects := list }}
{{- $clusterRules := list }}
{{- $rules := list }}
{{- range .Values.readygate.wait.samples }}
  {{- $objects = append $objects .object }}
  {{- $group := regexReplaceAll "/?[^/]*$" .object.apiVersion "" }}
  {{- $plural := required "each of readygate.wait.samples needs a resource" .resource }}
  {{- $rule := dict "apiGroups" (list $group) "resources" (list $plural) "resourceNames" (list "readygate-probe") "verbs" (list "create" "patch") }}
  {{- if or .clusterScoped (dig "metadata" "namespace" "" .object) }}
    {{- $clusterRules = append $clusterRules $rule }}
  {{- else }}
    {{- $rules = append $rules $rule }}
  {{- end }}
{{- end -}}
---
apiVersion: v1
kind: ServiceAccount
metadata: {{ toJson $metadata }}
---
apiVersion: v1
kind: ConfigMap
metadata: {{ toJson $metadata }}
data:
  samples.yaml: {{ dict "apiVersion" "v1" "kind" "List" "items" $objects | toYaml | toJson }}
{{ include "readygate.grant" (list . $name $name $clusterRules $rules) }}
---
apiVersion: batch/v1
kind: Job
metadata:
  name: {{ toJson $name }}
  namespace: {{ toJson .Release.Namespace }}
  annotations:
    helm.sh/hook: post-install,post-upgrade
    helm.sh/hook-delete-policy: before-hook-creation,hook-succeeded
spec:
  backoffLimit: 0
  template:
    spec:
      serviceAccountName: {{ toJson $name }}
      restartPolicy: Never
      {{- with .Values.readygate.wait.podSpec }}
      {{- toYaml . | nindent 6 }}
      {{- end }}
      containers:
        - {{ include "readygate.containerBase" . | indent 10 | trim }}
          args: [wait, --apply, /samples/samples.yaml, --timeout, {{ toString .Values.readygate.wait.timeout | toJson }}]
          volumeMounts:
            - {name: samples, mountPath: /samples, readOnly: true}
      volumes:
        - {name: samples, configMap: {name: {{ toJson $name }}}}
{{- end }}
