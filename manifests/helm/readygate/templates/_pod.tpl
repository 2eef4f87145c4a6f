{{/* The parts of the operator's pod. Each takes the root context. */}}

{{- define "readygate.name" -}}
{{ printf "%s-%s" .Release.Name .Chart.Name | trunc 47 | trimSuffix "-" }}-readygate
{{- end }}

{{/* For the container that serves the webhook. After a restart, it waits until the webhook answers again. */}}
{{- define "readygate.startupProbe" -}}
httpGet: {path: "/recheck?wait=30", port: {{ int .Values.readygate.port }}}
periodSeconds: 1
timeoutSeconds: 35
failureThreshold: 1000000
{{- end }}

{{/* For the same container. In a rolling update, the old pod must outlive the API server's route to it. */}}
{{- define "readygate.lifecycle" -}}
preStop: {sleep: {seconds: 5}}
{{- end }}

{{- define "readygate.config" -}}
{{ pick .Values.readygate "earlyRoute" "checks" | toYaml }}
{{- end }}

{{- define "readygate.annotations" -}}
readygate/config-checksum: {{ include "readygate.config" . | sha256sum | quote }}
{{- end }}

{{- define "readygate.containerBase" -}}
name: readygate
image: {{ required "set readygate.image to the image that you built" .Values.readygate.image | toJson }}
resources: {{ toJson .Values.readygate.resources }}
securityContext:
  runAsNonRoot: true
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities: {drop: [ALL]}
  seccompProfile: {type: RuntimeDefault}
{{- end }}

{{- define "readygate.container" -}}
- {{ include "readygate.containerBase" . | indent 2 | trim }}
  env:
    - {name: READYGATE_LISTEN, value: ":{{ int .Values.readygate.port }}"}
    - {name: READYGATE_POD_IP, valueFrom: {fieldRef: {fieldPath: status.podIP}}}
  ports:
    - {name: readygate, containerPort: {{ int .Values.readygate.port }}}
  startupProbe:
    httpGet: {path: "/ready?wait=9&once=true", port: {{ int .Values.readygate.port }}}
    periodSeconds: 1
    timeoutSeconds: 10
    failureThreshold: 1000000
  volumeMounts:
    - {name: readygate, mountPath: /etc/readygate, readOnly: true}
    {{- if .Values.readygate.mountToken }}
    - {name: readygate-token, mountPath: /var/run/secrets/kubernetes.io/serviceaccount, readOnly: true}
    {{- end }}
{{- end }}

{{- define "readygate.volumes" -}}
- {name: readygate, configMap: {name: {{ include "readygate.name" . | toJson }}}}
{{- if .Values.readygate.mountToken }}
- name: readygate-token
  projected:
    sources:
      - serviceAccountToken: {path: token}
      - configMap: {name: kube-root-ca.crt, items: [{key: ca.crt, path: ca.crt}]}
      - downwardAPI: {items: [{path: namespace, fieldRef: {fieldPath: metadata.namespace}}]}
{{- end }}
{{- end }}
