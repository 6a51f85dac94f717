name: release

on:
  push:
    tags: ["v*"]

permissions:
  contents: read

jobs:
  audit:
    runs-on: ubuntu-24.04
    steps:
      - uses: actions/checkout@v4
      - name: Check that the tag names this version
        run: grep -Fx "version = \"${GITHUB_REF_NAME#v}\"" Cargo.toml
      - uses: EmbarkStudios/cargo-deny-action@v2

  binaries:
    strategy:
      fail-fast: false
      matrix:
        include:
          - { runner: ubuntu-24.04, target: x86_64-unknown-linux-musl }
          - { runner: ubuntu-24.04-arm, target: aarch64-unknown-linux-musl }
          - { runner: macos-15, target: aarch64-apple-darwin }
          - { runner: macos-15, target: x86_64-apple-darwin }
    runs-on: ${{ matrix.runner }}
    env:
      TARGET: ${{ matrix.target }}
    steps:
      - uses: actions/checkout@v4
      - name: Install the static C toolchain
        if: runner.os == 'Linux'
        run: |
          sudo apt-get update
          sudo apt-get install -y musl-tools
          echo "CC_${TARGET//-/_}=musl-gcc" >>"$GITHUB_ENV"
      - name: Build
        run: |
          rustup update --no-self-update stable
          rustup default stable
          rustup target add "$TARGET"
          # One at a time, so that the bridge gets none of the relay's features.
          cargo build --release --locked --target "$TARGET" -p agent-bridge
          cargo build --release --locked --target "$TARGET" -p beckon-relay
      - name: Check that both start
        if: matrix.target != 'x86_64-apple-darwin'
        run: |
          "target/$TARGET/release/beckon-relay" --version
          test "$(BECKON_HOME="$RUNNER_TEMP/beckon" "target/$TARGET/release/agent-bridge" run -- echo wrapped)" = wrapped
      - name: Pack
        run: |
          name="beckon-$GITHUB_REF_NAME-$TARGET"
          mkdir "$name"
          cp "target/$TARGET/release/"{agent-bridge,beckon-relay} README.md LICENSE-* packaging/*.service "$name"
          npm ci --ignore-scripts --workspace web --omit dev
          scripts/notices "$TARGET" >"$name/THIRD-PARTY-NOTICES.txt"
          COPYFILE_DISABLE=1 tar -czf "$name.tar.gz" "$name"
      - uses: actions/upload-artifact@v4
        with:
          name: ${{ matrix.target }}
          path: beckon-*.tar.gz
          if-no-files-found: error

  publish:
    needs: [audit, binaries]
    runs-on: ubuntu-24.04
    permissions:
      contents: write
    steps:
      - uses: actions/checkout@v4
      - uses: actions/download-artifact@v4
        with:
          merge-multiple: true
      - name: Pack the npm package
        run: |
          for pair in x86_64-unknown-linux-musl=Linux-x86_64 aarch64-unknown-linux-musl=Linux-aarch64 \
            aarch64-apple-darwin=Darwin-arm64 x86_64-apple-darwin=Darwin-x86_64; do
            mkdir -p "builds/${pair#*=}"
            tar -xzf "beckon-$GITHUB_REF_NAME-${pair%=*}.tar.gz" -C "builds/${pair#*=}" --strip-components 1
          done
          scripts/pack-npm builds/*
      - name: Draft the release
        env:
          GH_TOKEN: ${{ github.token }}
        run: |
          sha256sum beckon-*.tar.gz beckon-*.tgz >SHA256SUMS
          gh release create "$GITHUB_REF_NAME" --repo "$GITHUB_REPOSITORY" --draft --verify-tag --generate-notes \
            beckon-*.tar.gz beckon-*.tgz SHA256SUMS
