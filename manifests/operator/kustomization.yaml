# The demonstration operator with no gate: it is Available seconds before a Widget can be applied.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - operator.yaml
configMapGenerator:
  - name: widget-operator-source
    namespace: widget-system
    files: [widget_operator.py]
