# All that the gate adds to the operator's Deployment.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: widget-operator
  namespace: widget-system
spec:
  minReadySeconds: 2 # For the route to the webhook; see docs/webhooks.md.
  template:
    spec:
      containers:
        - name: operator
          startupProbe:
            httpGet: {path: "/ready?wait=9", port: 8711}
            periodSeconds: 1
            timeoutSeconds: 10
            failureThreshold: 60
        - name: readygate
          image: readygate:0.1.0
          ports:
            - {name: readygate, containerPort: 8711}
          resources:
            requests: {cpu: 10m, memory: 64Mi}
            limits: {memory: 160Mi}
          securityContext:
            runAsNonRoot: true
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
            seccompProfile: {type: RuntimeDefault}
          volumeMounts:
            - {name: readygate, mountPath: /etc/readygate, readOnly: true}
      volumes:
        - {name: readygate, configMap: {name: widget-operator-readygate}}
