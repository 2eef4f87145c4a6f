# Set these under `readygate:` in your chart's values.
image: "" # Required: the image that you built.
port: 8711
earlyRoute: [] # The Services through which the pod serves webhooks. Use it with `dryRun: true` on `crd` checks.
checks: [] # Required: as in the configuration file.
# RBAC is made for `crd` and `admission` checks. Rules for other kinds, and for those inside `any`, go here.
clusterRules: []
rules: []
mountToken: false # For a pod with automountServiceAccountToken: false.
resources:
  requests: {cpu: 10m, memory: 64Mi}
  limits: {memory: 160Mi}
wait:
  # With any objects here, a post-install Job holds `helm install` until the API server would accept them.
  # Each item is {resource: PLURAL, object: MANIFEST}, with clusterScoped: true for one in no namespace.
  samples: []
  timeout: 5m
  podSpec: {} # More for the Job's pod, such as imagePullSecrets, nodeSelector or tolerations.
