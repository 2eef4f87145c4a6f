# The demonstration operator with the gate wired by hand: kubectl apply -k manifests
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - operator
  - policy.yaml
  - gate.yaml
patches:
  - path: deployment.yaml
images:
  - name: readygate
    newName: readygate # Where you pushed it, if the nodes do not have it.
