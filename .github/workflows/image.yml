name: image

# Not on the tag: its release is a draft until a person has looked it over.
on:
  release:
    types: [published]

permissions:
  contents: read
  packages: write

env:
  TAG: ${{ github.event.release.tag_name }}
  TOKEN: ${{ github.token }}

jobs:
  build:
    strategy:
      matrix:
        include:
          - { runner: ubuntu-24.04, arch: amd64 }
          - { runner: ubuntu-24.04-arm, arch: arm64 }
    runs-on: ${{ matrix.runner }}
    steps:
      - uses: actions/checkout@v4
      - name: Build and push the relay's image for one processor
        run: |
          image="ghcr.io/${GITHUB_REPOSITORY_OWNER,,}/beckon-relay:$TAG-${{ matrix.arch }}"
          docker login ghcr.io --username "$GITHUB_ACTOR" --password-stdin <<<"$TOKEN"
          docker build --tag "$image" .
          docker run --rm "$image" --version
          docker push "$image"

  join:
    needs: build
    runs-on: ubuntu-24.04
    steps:
      - name: Publish both under the release's tag
        run: |
          image="ghcr.io/${GITHUB_REPOSITORY_OWNER,,}/beckon-relay:$TAG"
          docker login ghcr.io --username "$GITHUB_ACTOR" --password-stdin <<<"$TOKEN"
          docker buildx imagetools create --tag "$image" "$image-amd64" "$image-arm64"
