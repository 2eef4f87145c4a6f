# Tells Kustomize where the test webhook needs your namespace.
namespace:
  - {kind: ValidatingWebhookConfiguration, path: webhooks/objectSelector/matchLabels/readygate\/namespace}
nameReference:
  - group: readygate.local
    kind: Namespace
    fieldSpecs:
      - {kind: ValidatingWebhookConfiguration, path: webhooks/clientConfig/service}
