{{/* The parts of the operator's pod. Each takes the root context, and is empty if the gate is not enabled. */}}

{{- define "readygate.name" -}}
{{ printf "%s-%s" .Release.Name .Chart.Name | trunc 47 | trimSuffix "-" }}-readygate
{{- end }}

{{- define "readygate.port" -}}
{{ .Values.readygate.port | default 8711 | int }}
{{- end }}

{{/* For the container that serves the webhook. After a restart, it waits until the webhook answers again. */}}
{{- define "readygate.startupProbe" -}}
{{- if .Values.readygate.enabled -}}
httpGet: {path: "/recheck?wait=30", port: {{ include "readygate.port" . }}}
periodSeconds: 1
timeoutSeconds: 35
failureThreshold: 1000000
{{- end }}
{{- end }}

{{/* For the same container. In a rolling update, the old pod keeps answering until calls have moved. */}}
{{- define "readygate.lifecycle" -}}
{{- if .Values.readygate.enabled -}}
preStop: {sleep: {seconds: 5}}
{{- end }}
{{- end }}

{{- define "readygate.annotations" -}}
{{- if .Values.readygate.enabled -}}
readygate/config-checksum: {{ include "readygate.config" . | sha256sum | quote }}
{{- end }}
{{- end }}

{{- define "readygate.containerBase" -}}
{{- $values := .Values.readygate }}
{{- $image := required "set readygate.image to the image that you built" $values.image }}
{{- $pullPolicy := $values.imagePullPolicy }}
{{- if kindIs "map" $image }}
  {{- $pullPolicy = $image.pullPolicy | default $pullPolicy }}
  {{- $repository := list $image.registry $image.repository | compact | join "/" }}
  {{- $tagged := list $repository $image.tag | compact | join ":" }}
  {{- $image = list $tagged $image.digest | compact | join "@" }}
{{- end }}
{{- $securityContext := $values.securityContext }}
{{- /* Some of OpenShift's constraints refuse a profile, and the others fill in this one. */}}
{{- if and $securityContext (.Capabilities.APIVersions.Has "security.openshift.io/v1") }}
  {{- if eq (dig "seccompProfile" "type" "" $securityContext) "RuntimeDefault" }}
    {{- $securityContext = omit $securityContext "seccompProfile" }}
  {{- end }}
{{- end -}}
name: readygate
image: {{ toJson $image }}
{{- with $pullPolicy }}
imagePullPolicy: {{ toJson . }}
{{- end }}
resources: {{ toJson $values.resources }}
securityContext: {{ toJson $securityContext }}
{{- end }}

{{- define "readygate.container" -}}
{{- if .Values.readygate.enabled }}
{{- $values := include "readygate.values" . | fromJson -}}
- {{ include "readygate.containerBase" . | indent 2 | trim }}
  env:
    - {name: READYGATE_LISTEN, value: ":{{ include "readygate.port" . }}"}
    - {name: READYGATE_POD_IP, valueFrom: {fieldRef: {fieldPath: status.podIP}}}
    {{- range $values.env }}
    - {{ toJson . }}
    {{- end }}
  {{- with $values.envFrom }}
  envFrom: {{ toJson . }}
  {{- end }}
  ports:
    - {name: readygate, containerPort: {{ include "readygate.port" . }}, protocol: TCP}
  startupProbe:
    httpGet: {path: "/ready?wait=9&once=true", port: {{ include "readygate.port" . }}}
    periodSeconds: 1
    timeoutSeconds: 10
    failureThreshold: 1000000
  readinessProbe:
    httpGet: {path: "/ready?once=true", port: {{ include "readygate.port" . }}}
    periodSeconds: 1
    timeoutSeconds: 10
    failureThreshold: 1000000
  {{- if $values.livenessProbe }}
  livenessProbe:
    httpGet: {path: /healthz, port: {{ include "readygate.port" . }}}
    periodSeconds: 60
    timeoutSeconds: 10
    failureThreshold: 1000000
  {{- end }}
  volumeMounts:
    - {name: readygate, mountPath: /etc/readygate, readOnly: true}
    {{- if $values.mountToken }}
    - {name: readygate-token, mountPath: /var/run/secrets/kubernetes.io/serviceaccount, readOnly: true}
    {{- end }}
    {{- range $values.volumeMounts }}
    - {{ toJson . }}
    {{- end }}
{{- end }}
{{- end }}

{{- define "readygate.volumes" -}}
{{- if .Values.readygate.enabled -}}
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
{{- end }}
