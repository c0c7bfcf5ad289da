# For Helm 4: `helm plugin install charts/post-renderer`, with truready on the PATH.
apiVersion: v1
type: postrenderer/v1
name: truready
version: 0.3.0
runtime: subprocess
runtimeConfig:
  platformCommand:
    - command: ${HELM_PLUGIN_DIR}/inject.sh
