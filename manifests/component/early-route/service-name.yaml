# Stands for your Service, so that Kustomize writes your namespace into the test webhook. It is not in the output.
# It has the kind Namespace because Kustomize adds no prefix or suffix to the names of that kind.
apiVersion: readygate.local/v1
kind: Namespace
metadata:
  name: readygate-service
  annotations: {config.kubernetes.io/local-config: "true"}
