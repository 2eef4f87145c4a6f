# Set these under `readygate:` in your chart's values.yaml.
# Text in deployment, checks, earlyRoute, services, labels, env, envFrom, volumeMounts and the rules is a template.
enabled: true

# Required: the image that you built. Write it as text, or as {registry, repository, tag, digest, pullPolicy}.
# image: registry.example.com/readygate:0.3.0
imagePullPolicy: ""

deployment: "" # The name of the pod's own Deployment. With it, a pod that only replaces another is less strict.
checks: [] # As in the configuration file.
pluginChecks: [] # Checks whose kinds come from plugins. The schema does not look inside them.
# Your chart's CRDs, such as crds/*.yaml or templates/crds.yaml. The gate then requires this release's schema.
crdFiles: []
# The Services through which the pod serves webhooks. Each gets a `route` check for port 443, unless it has one.
earlyRoute: []
services: [] # Other Services that the webhooks call. The sidecar may read only these and those in earlyRoute.

# More RBAC rules, for the checks whose needs the chart cannot work out.
clusterRules: []
rules: []

labels: {} # For each object that this chart makes.
port: 8711
env: []
envFrom: []
volumeMounts: [] # The volumes are those of your pod.
mountToken: false # For a pod with automountServiceAccountToken: false.
livenessProbe: false # For a cluster that demands one on every container. It never restarts the sidecar.
resources:
  requests: {cpu: 10m, memory: 48Mi}
  limits: {memory: 128Mi}
securityContext:
  runAsNonRoot: true
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities: {drop: [ALL]}
  seccompProfile: {type: RuntimeDefault}

wait:
  # With any objects here, a post-install Job holds `helm install` until the API server would accept them.
  # Each item is {resource: PLURAL, object: MANIFEST}, with clusterScoped: true for one in no namespace.
  samples: []
  timeout: 5m
  podSpec: {} # More for the Job's pod, such as imagePullSecrets, nodeSelector or tolerations.
