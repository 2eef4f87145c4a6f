- op: add
  path: /spec/template/spec/containers/-
  value:
    name: readygate
    image: readygate:0.3.0
    env:
      - {name: READYGATE_LISTEN, value: ":8711"}
      - {name: READYGATE_POD_IP, valueFrom: {fieldRef: {fieldPath: status.podIP}}}
    ports:
      - {name: readygate, containerPort: 8711, protocol: TCP}
    startupProbe:
      httpGet: {path: "/ready?wait=9&once=true", port: 8711}
      periodSeconds: 1
      timeoutSeconds: 10
      failureThreshold: 1000000
    readinessProbe:
      httpGet: {path: "/ready?once=true", port: 8711}
      periodSeconds: 1
      timeoutSeconds: 10
      failureThreshold: 1000000
    resources:
      requests: {cpu: 10m, memory: 48Mi}
      limits: {memory: 128Mi}
    securityContext:
      runAsNonRoot: true
      allowPrivilegeEscalation: false
      readOnlyRootFilesystem: true
      capabilities: {drop: [ALL]}
      seccompProfile: {type: RuntimeDefault}
    volumeMounts:
      - {name: readygate, mountPath: /etc/readygate, readOnly: true}
      - {name: readygate-token, mountPath: /var/run/secrets/kubernetes.io/serviceaccount, readOnly: true}
# Fails the build, and does not replace it, if the operator has a startupProbe of its own.
- op: test
  path: /spec/template/spec/containers/0/startupProbe
  value: null
- op: add
  path: /spec/template/spec/containers/0/startupProbe
  value:
    httpGet: {path: "/recheck?wait=30", port: 8711}
    periodSeconds: 1
    timeoutSeconds: 35
    failureThreshold: 1000000
