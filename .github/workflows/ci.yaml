name: CI
on:
  push:
    branches: [main]
  pull_request:
  workflow_call:
permissions:
  contents: read
jobs:
  test:
    runs-on: ubuntu-24.04
    timeout-minutes: 40
    strategy:
      fail-fast: false
      matrix:
        kubernetes: ["1.30.3", "1.34.3"]
    env:
      REFGUARD_KUBE_VERSION: ${{ matrix.kubernetes }}
    steps:
      - uses: actions/checkout@v5
      - run: rustup default 1.100
      - uses: Swatinem/rust-cache@v2
      - run: cargo test --locked
      - run: scripts/check-install

  lint:
    runs-on: ubuntu-24.04
    timeout-minutes: 20
    steps:
      - uses: actions/checkout@v5
      - run: rustup default 1.100 && rustup component add clippy rustfmt
      - uses: Swatinem/rust-cache@v2
      - uses: mamba-org/setup-micromamba@v2
      - run: sudo apt-get update && sudo apt-get install --no-install-recommends prometheus promtool shellcheck
      - run: cargo fmt --check
      - run: cargo clippy --locked --all-targets -- -D warnings
      - run: scripts/lint

  node:
    runs-on: ubuntu-24.04
    timeout-minutes: 30
    steps:
      - uses: actions/checkout@v5
      - run: rustup default 1.100
      - uses: mamba-org/setup-micromamba@v2
      # Docker's containerd and runc are there already.
      - run: sudo apt-get update && sudo apt-get install --no-install-recommends buildah containernetworking-plugins
      - run: sudo env "PATH=$PATH" "HOME=$HOME" scripts/node-test
