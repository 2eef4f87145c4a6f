# Gates the one Deployment among your resources.
# Your kustomization sets `namespace` and supplies a ConfigMap called readygate; see docs/recipes.md.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
resources:
  - rbac.yaml
patches:
  # A merge creates the list of volumes where there is none; a JSON patch keeps the sidecar last.
  - target: {kind: Deployment}
    patch: |
      apiVersion: apps/v1
      kind: Deployment
      metadata: {name: any}
      spec:
        minReadySeconds: 5
        template:
          spec:
            volumes:
              - {name: readygate, configMap: {name: readygate}}
              # A token of its own, in case the pod has automount off.
              - name: readygate-token
                projected:
                  sources:
                    - serviceAccountToken: {path: token}
                    - configMap: {name: kube-root-ca.crt, items: [{key: ca.crt, path: ca.crt}]}
                    - downwardAPI: {items: [{path: namespace, fieldRef: {fieldPath: metadata.namespace}}]}
  - target: {kind: Deployment}
    path: sidecar.yaml
  # An API group of its own keeps names.yaml away from your ConfigMaps.
  - target: {kind: ConfigMap, name: readygate-install}
    patch: |
      - {op: replace, path: /apiVersion, value: readygate.local/v1}
replacements:
  - source: {kind: Deployment, fieldPath: spec.template.spec.serviceAccountName}
    targets:
      - select: {kind: RoleBinding, name: readygate-install}
        fieldPaths: [subjects.0.name]
      - select: {kind: ClusterRoleBinding, name: readygate-install}
        fieldPaths: [subjects.0.name]
  - source: {kind: Deployment, fieldPath: metadata.name}
    targets:
      - select: {kind: ConfigMap, name: readygate-install}
        fieldPaths: [data.operator]
# Two installs must not share a role or a binding, but a component cannot read your `namespace`.
# So those objects take the name of this ConfigMap, which ends in a hash of the operator's name and namespace.
# The ConfigMap itself is not in the output.
configMapGenerator:
  - name: readygate-install
    literals: [operator=, namespace=]
    options:
      annotations: {config.kubernetes.io/local-config: "true"}
configurations:
  - names.yaml
