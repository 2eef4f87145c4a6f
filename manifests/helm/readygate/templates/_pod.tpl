{{/* The parts of the operator's pod. Each takes the root context. */}}

{{- define "readygate.name" -}}
{{ printf "%s-%s" .Release.Name .Chart.Name | trunc 47 | trimSuffix "-" }}-readygate
{{- end }}

{{- define "readygate.startupProbe" -}}
httpGet: {path: "/ready?wait=9", port: {{ int .Values.readygate.port }}}
periodSeconds: 1
timeoutSeconds: 10
failureThreshold: 60
{{- end }}

{{- define "readygate.annotations" -}}
readygate/config-checksum: {{ toJson .Values.readygate.checks | sha256sum | quote }}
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
