# Publishes a tag such as v0.3.0. docs/development.md says what it makes, and how to check that.
# Set the variable IMAGE_PREFIX (registry and owner), and the secrets REGISTRY_USER and REGISTRY_PASSWORD.
name: release

on:
  push:
    tags: ["v*"]

permissions:
  contents: read

defaults:
  run:
    shell: bash

jobs:
  release:
    runs-on: ubuntu-24.04
    permissions:
      contents: write # the release, and the Go modules' tags
      id-token: write # cosign signs as this workflow, with no key to keep
    env:
      IMAGE_PREFIX: ${{ vars.IMAGE_PREFIX }}
    steps:
      - uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1
      - uses: docker/setup-qemu-action@96fe6ef7f33517b61c61be40b68a1882f3264fb8 # v4.2.0
      - uses: docker/setup-buildx-action@37fe631027851001ddb9b187196cc803df7f5f0e # v4.3.0
      - uses: sigstore/cosign-installer@6f9f17788090df1f26f669e9d70d6ae9567deba6 # v4.1.2
      - uses: azure/setup-helm@9bc31f4ebc9c6b171d7bfbaa5d006ae7abdb4310 # v5.0.1

      - id: check
        name: The tag is the project's version, and there is somewhere to push to
        run: |
          grep -Fx "version = \"${GITHUB_REF_NAME#v}\"" pyproject.toml
          test -n "$IMAGE_PREFIX"

      - name: The Go modules work on the oldest libraries that they allow
        run: make test-go-oldest
        env:
          TRUREADY_TEST_NO_SKIPS: "1"

      - id: defaults
        name: Make the published images the defaults of the commands and the charts
        run: |
          sed -i "s#^IMAGE_REPOSITORY = .*#IMAGE_REPOSITORY = \"$IMAGE_PREFIX/truready\"#" sidecar/truready/__init__.py
          sed -i "s#repository: \"\"#repository: $IMAGE_PREFIX/truready#" charts/truready/values.yaml
          sed -i "s#repository: \"\"#repository: $IMAGE_PREFIX/truready-task-controller#" charts/task-controller/values.yaml

      - id: charts
        name: Package the charts
        run: |
          for chart in charts/*/Chart.yaml; do
            helm package --dependency-update --destination dist "$(dirname "$chart")"
          done

      - id: wheels
        name: Build the wheels
        run: |
          python3 -m venv "$RUNNER_TEMP/build"
          "$RUNNER_TEMP/build/bin/pip" install --quiet --require-hashes -r requirements/build.txt
          for folder in . controller; do
            (cd "$folder" && "$RUNNER_TEMP/build/bin/hatchling" build --target wheel --directory "$GITHUB_WORKSPACE/dist")
          done

      - name: Log in to the registry
        env:
          REGISTRY_USER: ${{ secrets.REGISTRY_USER }}
          REGISTRY_PASSWORD: ${{ secrets.REGISTRY_PASSWORD }}
        run: |
          docker login "${IMAGE_PREFIX%%/*}" --username "$REGISTRY_USER" --password-stdin <<<"$REGISTRY_PASSWORD"
          helm registry login "${IMAGE_PREFIX%%/*}" --username "$REGISTRY_USER" --password-stdin <<<"$REGISTRY_PASSWORD"

      - name: Push both images with an SBOM and provenance, and sign them
        run: |
          for pair in sidecar:truready controller:truready-task-controller; do
            image=$IMAGE_PREFIX/${pair#*:}
            docker buildx build --push --platform linux/amd64,linux/arm64 --file "Dockerfile.${pair%:*}" \
              --sbom=true --provenance=mode=max --metadata-file "$RUNNER_TEMP/image.json" \
              --tag "$image:${GITHUB_REF_NAME#v}" \
              --build-arg "VERSION=${GITHUB_REF_NAME#v}" --build-arg "REVISION=$GITHUB_SHA" \
              --build-arg "SOURCE=$GITHUB_SERVER_URL/$GITHUB_REPOSITORY" .
            cosign sign --yes --recursive "$image@$(jq -er '."containerimage.digest"' "$RUNNER_TEMP/image.json")"
          done

      - name: Push the charts
        run: for chart in dist/*.tgz; do helm push "$chart" "oci://$IMAGE_PREFIX/charts"; done

      - id: modules
        name: Tag the Go modules
        run: |
          find controller/go -name go.mod -printf "HEAD:refs/tags/%h/$GITHUB_REF_NAME\n" | xargs git push --atomic origin

      - name: Publish the release
        env:
          GH_TOKEN: ${{ github.token }}
        run: gh release create "$GITHUB_REF_NAME" --verify-tag --generate-notes dist/*
