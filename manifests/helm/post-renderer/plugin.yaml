# Helm 4 takes post-renderers as plugins. This one runs the `readygate` on your PATH.
apiVersion: v1
name: readygate
version: 0.3.0
type: postrenderer/v1
runtime: subprocess
runtimeConfig:
  platformCommand:
    - command: readygate
