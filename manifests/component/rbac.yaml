# A component cannot read your checks, so this covers any `crd` and `admission` check.
# `readygate inject` grants less.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: readygate-install
  labels: {app.kubernetes.io/component: readygate}
rules:
  - apiGroups: [apiextensions.k8s.io]
    resources: [customresourcedefinitions]
    verbs: [list, watch]
  - apiGroups: [admissionregistration.k8s.io]
    resources: [validatingwebhookconfigurations, mutatingwebhookconfigurations]
    verbs: [list, watch]
  - apiGroups: [discovery.k8s.io]
    resources: [endpointslices]
    resourceNames: [kubernetes]
    verbs: [get]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: readygate-install
  labels: {app.kubernetes.io/component: readygate}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: readygate-install}
subjects:
  - {kind: ServiceAccount, name: OPERATOR}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: readygate-install
  labels: {app.kubernetes.io/component: readygate}
rules:
  - {apiGroups: [""], resources: [events], verbs: [create]}
  # For `deployment` in the configuration.
  - {apiGroups: [apps], resources: [deployments], verbs: [get]}
  # To find a webhook whose check has no `port`.
  - {apiGroups: [""], resources: [services], verbs: [list, watch]}
  - {apiGroups: [discovery.k8s.io], resources: [endpointslices], verbs: [list, watch]}
  - {apiGroups: [""], resources: [pods], verbs: [get]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: readygate-install
  labels: {app.kubernetes.io/component: readygate}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: readygate-install}
subjects:
  - {kind: ServiceAccount, name: OPERATOR}
