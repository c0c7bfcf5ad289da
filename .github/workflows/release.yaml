# On a tag such as v0.2.0: pushes both images for amd64 and arm64, and attaches the charts to a release.
# Set the variable IMAGE_PREFIX (registry and owner), and the secrets REGISTRY_USER and REGISTRY_PASSWORD.
name: release

on:
  push:
    tags: ["v*"]

permissions:
  contents: read

env:
  IMAGE_PREFIX: ${{ vars.IMAGE_PREFIX }}

jobs:
  check:
    runs-on: ubuntu-24.04
    steps:
      - uses: actions/checkout@v4
      - name: The tag is the project's version, and there is somewhere to push to
        run: |
          grep -Fx "version = \"${GITHUB_REF_NAME#v}\"" pyproject.toml
          test -n "$IMAGE_PREFIX"

  images:
    needs: check
    runs-on: ubuntu-24.04
    strategy:
      matrix:
        include:
          - {file: Dockerfile.sidecar, name: truready}
          - {file: Dockerfile.controller, name: truready-task-controller}
    steps:
      - uses: actions/checkout@v4
      - uses: docker/setup-qemu-action@v3
      - uses: docker/setup-buildx-action@v3
      - name: Make the sidecar's image the default of inject
        run: sed -i "s#^IMAGE_REPOSITORY = .*#IMAGE_REPOSITORY = \"$IMAGE_PREFIX/truready\"#" sidecar/truready/__init__.py
      - name: Build and push
        env:
          REGISTRY_USER: ${{ secrets.REGISTRY_USER }}
          REGISTRY_PASSWORD: ${{ secrets.REGISTRY_PASSWORD }}
          FILE: ${{ matrix.file }}
          NAME: ${{ matrix.name }}
        run: |
          docker login "${IMAGE_PREFIX%%/*}" --username "$REGISTRY_USER" --password-stdin <<<"$REGISTRY_PASSWORD"
          docker buildx build --push --platform linux/amd64,linux/arm64 --file "$FILE" \
            --tag "$IMAGE_PREFIX/$NAME:${GITHUB_REF_NAME#v}" \
            --build-arg "VERSION=${GITHUB_REF_NAME#v}" --build-arg "REVISION=$GITHUB_SHA" \
            --build-arg "SOURCE=$GITHUB_SERVER_URL/$GITHUB_REPOSITORY" .

  charts:
    needs: images
    runs-on: ubuntu-24.04
    permissions:
      contents: write
    steps:
      - uses: actions/checkout@v4
      - uses: azure/setup-helm@v4
      - name: Package the charts
        run: |
          sed -i "s#repository: \"\"#repository: $IMAGE_PREFIX/truready#" charts/truready/values.yaml
          sed -i "s#repository: \"\"#repository: $IMAGE_PREFIX/truready-task-controller#" charts/task-controller/values.yaml
          for chart in charts/*/Chart.yaml; do
            helm package --dependency-update --destination dist "$(dirname "$chart")"
          done
      - name: Publish
        env:
          GH_TOKEN: ${{ github.token }}
        run: gh release create "$GITHUB_REF_NAME" --verify-tag --generate-notes dist/*.tgz
