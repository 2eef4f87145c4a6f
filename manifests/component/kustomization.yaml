# Gates the one Deployment among your resources.
# Your kustomization sets `namespace` and supplies a ConfigMap called readygate; see docs/adopting.md.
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
replacements:
  - source: {kind: Deployment, fieldPath: spec.template.spec.serviceAccountName}
    targets:
      - select: {kind: RoleBinding, name: readygate}
        fieldPaths: [subjects.0.name]
      - select: {kind: ClusterRoleBinding, name: "readygate:OPERATOR"}
        fieldPaths: [subjects.0.name]
  # Two operators must not share the cluster-wide names.
  - source: {kind: Deployment, fieldPath: metadata.name}
    targets:
      - select: {kind: ClusterRoleBinding, name: "readygate:OPERATOR"}
        fieldPaths: [roleRef.name, metadata.name]
        options: {delimiter: ":", index: 1}
      - select: {kind: ClusterRole, name: "readygate:OPERATOR"}
        fieldPaths: [metadata.name]
        options: {delimiter: ":", index: 1}
