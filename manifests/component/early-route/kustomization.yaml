# For an operator that serves a webhook. List it after the main component; see docs/recipes.md.
# It needs Kustomize 5.1, which is in kubectl 1.31.
# It takes two literals from your ConfigMap called readygate: the webhook's `service`, and the CRDs' `group`.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
resources:
  - policy.yaml
  - test-webhook.yaml
  - service-name.yaml
configurations:
  - names.yaml
patches:
  - target: {kind: Role, labelSelector: app.kubernetes.io/component=readygate}
    patch: |
      - op: add
        path: /rules/0
        value: {apiGroups: [""], resources: [services], resourceNames: [SERVICE], verbs: [patch]}
      - op: add
        path: /rules/-
        value: {apiGroups: [""], resources: [pods], verbs: [list, watch]}
  - target: {kind: ClusterRole, labelSelector: app.kubernetes.io/component=readygate}
    patch: |
      - op: add
        path: /rules/0
        value: {apiGroups: [GROUP], resources: ["*"], resourceNames: [readygate-probe], verbs: [create, patch]}
  # The test fails the build if the operator has lifecycle hooks of its own, which must not be replaced.
  - target: {kind: Deployment}
    patch: |
      - op: remove
        path: /spec/minReadySeconds
      - op: test
        path: /spec/template/spec/containers/0/lifecycle
        value: null
      - op: add
        path: /spec/template/spec/containers/0/lifecycle
        value: {preStop: {sleep: {seconds: 5}}}
replacements:
  - source: {kind: ConfigMap, name: readygate, fieldPath: data.service}
    targets:
      - select: {kind: Role, labelSelector: app.kubernetes.io/component=readygate}
        fieldPaths: [rules.0.resourceNames.0]
      - select: {kind: ValidatingAdmissionPolicy, labelSelector: app.kubernetes.io/component=readygate}
        fieldPaths: [spec.matchConstraints.resourceRules.0.resourceNames.0]
      - select: {group: readygate.local, kind: Namespace}
        fieldPaths: [metadata.name]
      - select: &test {kind: ValidatingWebhookConfiguration, labelSelector: app.kubernetes.io/component=readygate}
        fieldPaths: [webhooks.0.clientConfig.service.name]
      - select: *test
        fieldPaths: [webhooks.0.name]
        options: {delimiter: ., index: 1}
      - select: *test
        fieldPaths: [webhooks.0.matchConditions.0.expression]
        options: {delimiter: "'", index: 1}
  - source: {kind: ConfigMap, name: readygate, fieldPath: data.group}
    targets:
      - select: {kind: ClusterRole, labelSelector: app.kubernetes.io/component=readygate}
        fieldPaths: [rules.0.apiGroups.0]
