# Tells Kustomize where to write the namespace, and which names follow the object called readygate-install.
namespace:
  - {group: readygate.local, kind: ConfigMap, path: data/namespace}
nameReference:
  - group: readygate.local
    kind: ConfigMap
    fieldSpecs:
      - {group: rbac.authorization.k8s.io, path: metadata/name}
      - {group: admissionregistration.k8s.io, path: metadata/name}
      - {kind: ValidatingAdmissionPolicyBinding, path: spec/policyName}
      # With the plain path roleRef/name, Kustomize would let the name refer only to a role.
      - {group: rbac.authorization.k8s.io, path: "roleRef[]/name"}
