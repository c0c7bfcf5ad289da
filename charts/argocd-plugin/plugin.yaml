# An Argo CD config management plugin. Its sidecar's image needs truready, and helm or kubectl.
apiVersion: argoproj.io/v1alpha1
kind: ConfigManagementPlugin
metadata:
  name: truready
spec:
  generate:
    command: [bash, -c]
    args:
      - |
        # The Application's flags are split at spaces, and are never run or expanded.
        set -euo pipefail -f
        render() {
          if [[ -f Chart.yaml ]]; then
            helm template "${ARGOCD_ENV_RELEASE:-$ARGOCD_APP_NAME}" . --dependency-update \
              --include-crds --namespace="$ARGOCD_APP_NAMESPACE" \
              ${KUBE_VERSION:+--kube-version="$KUBE_VERSION"} \
              ${KUBE_API_VERSIONS:+--api-versions="$KUBE_API_VERSIONS"} \
              --values=<(printf '%s' "${ARGOCD_ENV_VALUES:-}")
          else
            kubectl kustomize .
          fi
        }
        flags=${ARGOCD_ENV_FLAGS:---auto}
        # The render has all the CRDs that there are.
        if [[ " $flags " == *" --auto "* ]]; then flags+=" --no-crds"; fi
        render | truready inject --namespace="$ARGOCD_APP_NAMESPACE" $flags
