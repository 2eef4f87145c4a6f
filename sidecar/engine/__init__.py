"""The gate's state machine and the scheduling of probes. It knows nothing of HTTP or Kubernetes."""
