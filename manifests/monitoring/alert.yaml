apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  name: readygate
spec:
  groups:
    - name: readygate
      rules:
        - alert: ReadyGateStuckAtStart
          # The second metric exists only after the gate has opened. A gate that closes later does not affect the pod.
          expr: readygate_open == 0 unless readygate_time_to_ready_seconds
          for: 10m
          labels:
            severity: warning
          annotations:
            summary: The gate of pod {{ $labels.namespace }}/{{ $labels.pod }} has not opened, so the pod is not Ready.
            description: >-
              Run `kubectl logs -n {{ $labels.namespace }} {{ $labels.pod }} -c readygate` to see what it waits for.
