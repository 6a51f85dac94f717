name: tests

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  linux:
    runs-on: ubuntu-24.04
    # The tests install Debian's packages, and those in tests/root/ make network namespaces.
    container:
      image: rust:1-bookworm
      options: --privileged --init
    timeout-minutes: 40
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-node@v4
        with:
          node-version: 20
      - run: |
          git config --global --add safe.directory "$PWD"
          rustup component add clippy rustfmt
          .ci/run

  macos:
    runs-on: macos-15
    timeout-minutes: 40
    env:
      CHROMIUM: /Applications/Google Chrome.app/Contents/MacOS/Google Chrome
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-node@v4
        with:
          node-version: 20
      - run: |
          brew install tmux postgresql@17 pgbouncer
          echo "$(brew --prefix postgresql@17)/bin" >>"$GITHUB_PATH"
          rustup update --no-self-update stable
          npm ci --ignore-scripts
      - run: cargo build --workspace --locked
      - run: cargo test --workspace --locked --no-fail-fast
      # The other whole-system files read /proc, or need programs that only Linux has.
      - if: ${{ !cancelled() }}
        run: |
          npm test -w web
          node --import tsx --test --test-reporter=spec --test-concurrency=2 \
            tests/{approve,answers,ask,reach,terminal,terminal-screen,wrapper}.test.ts
