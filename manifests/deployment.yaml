# All that the gate adds to the operator's Deployment.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: widget-operator
  namespace: widget-system
spec:
  template:
    spec:
      terminationGracePeriodSeconds: 35 # The default, plus the preStop sleep.
      containers:
        - name: operator
          # After a restart, this holds the operator back until its webhook answers again.
          startupProbe:
            httpGet: {path: "/recheck?wait=30", port: 8711}
            periodSeconds: 1
            timeoutSeconds: 35
            failureThreshold: 1000000
          # In a rolling update, the old pod must outlive the API server's route to it.
          lifecycle:
            preStop: {sleep: {seconds: 5}}
        - name: readygate
          image: readygate:0.3.0
          env:
            - {name: READYGATE_LISTEN, value: ":8711"}
            - {name: READYGATE_POD_IP, valueFrom: {fieldRef: {fieldPath: status.podIP}}}
          ports:
            - {name: readygate, containerPort: 8711, protocol: TCP}
          # The gate.
          startupProbe:
            httpGet: {path: "/ready?wait=9&once=true", port: 8711}
            periodSeconds: 1
            timeoutSeconds: 10
            failureThreshold: 1000000
          # The gate again, because a kubelet that restarts can skip a startupProbe.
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
      volumes:
        - {name: readygate, configMap: {name: widget-operator-readygate}}
