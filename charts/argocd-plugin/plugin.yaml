# An Argo CD config management plugin. Its sidecar's image needs truready, and helm or kubectl.
apiVersion: argoproj.io/v1alpha1
kind: ConfigManagementPlugin
metadata:
  name: truready
spec:
  parameters:
    static:
      - name: values
        title: The chart's values, as YAML
  generate:
    command: [bash, -c]
    args:
      - |
        # The Application's flags are split at spaces, and are never run or expanded.
        set -euo pipefail -f
        # Unlike --dependency-update, `build` obeys Chart.lock. It needs each repository added.
        fetch_dependencies() {
          local listed home
          listed=$(helm dependency list --max-col-width=4096 .)
          if ! grep -Eq '(missing|wrong version)\s*$' <<<"$listed"; then return; fi
          home=$(mktemp -d)
          local flags=(--repository-config="$home/repositories.yaml" --repository-cache="$home")
          for url in $(grep -Eo 'https?://\S+' <<<"$listed" | sort -u); do
            helm repo add "r$(cksum <<<"$url" | cut -d' ' -f1)" "$url" "${flags[@]}"
          done
          helm dependency build . "${flags[@]}"
          rm -r "$home"
        }
        render() {
          if [[ -f Chart.yaml ]]; then
            fetch_dependencies >&2
            # An Application of another namespace is called NAMESPACE_NAME.
            helm template "${ARGOCD_ENV_RELEASE:-${ARGOCD_APP_NAME#*_}}" . \
              --include-crds --namespace="$ARGOCD_APP_NAMESPACE" \
              ${KUBE_VERSION:+--kube-version="$KUBE_VERSION"} \
              ${KUBE_API_VERSIONS:+--api-versions="$KUBE_API_VERSIONS"} \
              --values=<(printf '%s' "${ARGOCD_ENV_VALUES:-}") \
              --values=<(printf '%s' "${PARAM_VALUES:-}")
          else
            kubectl kustomize .
          fi
        }
        flags=${ARGOCD_ENV_FLAGS:---auto}
        # The render has all the CRDs that there are.
        if [[ " $flags " == *" --auto "* ]]; then flags+=" --no-crds"; fi
        render | truready inject --namespace="$ARGOCD_APP_NAMESPACE" $flags
