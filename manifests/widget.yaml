# Stored as v1, so applying it needs the CRD, the conversion webhook and the validating webhook.
apiVersion: example.com/v2
kind: Widget
metadata:
  name: first
spec:
  replicas: 3
