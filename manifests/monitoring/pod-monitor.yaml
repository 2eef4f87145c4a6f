# Scrapes every sidecar in the cluster, also in pods that are not Ready. It needs the Prometheus operator.
apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
metadata:
  name: readygate
spec:
  namespaceSelector:
    any: true
  selector: {}
  podMetricsEndpoints:
    - port: readygate # Only a sidecar has a port of this name.
