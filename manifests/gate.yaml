apiVersion: v1
kind: ConfigMap
metadata:
  name: widget-operator-readygate
  namespace: widget-system
data:
  config.yaml: |
    deployment: widget-operator
    earlyRoute: [widget-operator]
    checks:
      - crd: {name: widgets.example.com, versions: [v1, v2], port: 9443, dryRun: true}
      - admission: {name: widget-operator, port: 9443}
      - route: widget-operator
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: widget-operator-readygate
rules:
  - apiGroups: [apiextensions.k8s.io]
    resources: [customresourcedefinitions]
    resourceNames: [widgets.example.com]
    verbs: [list, watch]
  - apiGroups: [admissionregistration.k8s.io]
    resources: [validatingwebhookconfigurations, mutatingwebhookconfigurations]
    resourceNames: [widget-operator]
    verbs: [list, watch]
  # To ask each API server, where there are several.
  - apiGroups: [discovery.k8s.io]
    resources: [endpointslices]
    resourceNames: [kubernetes]
    verbs: [get]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: widget-operator-readygate
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: widget-operator-readygate}
subjects:
  - {kind: ServiceAccount, name: widget-operator, namespace: widget-system}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: widget-operator-readygate
  namespace: widget-system
rules:
  # To tell a rollout from the replacement of a pod.
  - apiGroups: [apps]
    resources: [deployments]
    resourceNames: [widget-operator]
    verbs: [get]
  # For the early route.
  - apiGroups: [""]
    resources: [services]
    resourceNames: [widget-operator]
    verbs: [patch]
  - apiGroups: [""]
    resources: [pods]
    verbs: [list, watch]
  # For the dry run.
  - apiGroups: [example.com]
    resources: [widgets]
    resourceNames: [readygate-probe]
    verbs: [create, patch]
  # Optional: Events, for `kubectl describe pod`.
  - apiGroups: [""]
    resources: [events]
    verbs: [create]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: widget-operator-readygate
  namespace: widget-system
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: widget-operator-readygate}
subjects:
  - {kind: ServiceAccount, name: widget-operator, namespace: widget-system}
---
# The test webhook of the `route` check. It has no caBundle on purpose, and no real request matches it.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
metadata:
  name: readygate.widget-system.widget-operator
webhooks:
  - name: 443.widget-operator.route.readygate.local
    clientConfig:
      service: {namespace: widget-system, name: widget-operator, port: 443}
    rules:
      - {apiGroups: [""], apiVersions: [v1], resources: [services], operations: [UPDATE]}
    objectSelector:
      matchLabels: {readygate/route-test: "443", readygate/namespace: widget-system}
    matchConditions:
      - {name: only-the-test, expression: "request.dryRun && request.name == 'widget-operator'"}
    failurePolicy: Fail
    sideEffects: None
    admissionReviewVersions: [v1]
