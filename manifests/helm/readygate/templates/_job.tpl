{{/* The Job has an account of its own, so that the operator's gains nothing by it. */}}
{{- define "readygate.waitJob" -}}
{{- $name := printf "%s-wait" (include "readygate.name" .) }}
{{- $metadata := include "readygate.metadata" (list . $name) | fromJson }}
{{- $objects := list }}
{{- $state := dict "ClusterRole" list "Role" list "confined" dict }}
{{- include "readygate.addRule" (list $state "ClusterRole" "discovery.k8s.io" "endpointslices" "get" (list "kubernetes")) }}
{{- range .Values.readygate.wait.samples }}
  {{- $objects = append $objects .object }}
  {{- $group := regexReplaceAll "/?[^/]*$" .object.apiVersion "" }}
  {{- $role := ternary "Role" "ClusterRole" (empty (or .clusterScoped (dig "metadata" "namespace" "" .object))) }}
  {{- include "readygate.addRule" (list $state $role $group .resource "create patch" (list "readygate-probe")) }}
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
{{ include "readygate.grant" (list . $name $name $state) }}
---
apiVersion: batch/v1
kind: Job
metadata:
  name: {{ toJson $name }}
  namespace: {{ toJson .Release.Namespace }}
  labels: {{ toJson $metadata.labels }}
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
