# The test webhook of the `route` check. It has no caBundle on purpose, and no real request matches it.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
metadata:
  name: readygate-install
  labels: {app.kubernetes.io/component: readygate}
webhooks:
  - name: 443.SERVICE.route.readygate.local
    clientConfig:
      service: {name: SERVICE, port: 443}
    rules:
      - {apiGroups: [""], apiVersions: [v1], resources: [services], operations: [UPDATE]}
    objectSelector:
      matchLabels: {readygate/route-test: "443", readygate/namespace: NAMESPACE}
    matchConditions:
      - {name: only-the-test, expression: "request.dryRun && request.name == 'SERVICE'"}
    failurePolicy: Fail
    sideEffects: None
    admissionReviewVersions: [v1]
