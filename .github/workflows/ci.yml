# Checks on each push, and a draft release for each tag such as v1.2.3.
name: CI

on:
  push:
    branches: [main]
    tags: ["v*"]
  pull_request:

permissions:
  contents: read

jobs:
  check:
    strategy:
      fail-fast: false
      matrix:
        os: [ubuntu-latest, macos-latest, windows-latest]
    runs-on: ${{ matrix.os }}
    timeout-minutes: 60
    defaults:
      run:
        shell: bash
    steps:
      - uses: actions/checkout@v4
        with:
          # `cargo xtask compat` builds the last release from history.
          fetch-depth: 0
      - uses: actions/setup-node@v4
        with:
          node-version: 22
      - uses: Swatinem/rust-cache@v2
      - if: runner.os == 'Linux'
        run: |
          sudo apt-get update -qq && sudo apt-get install -y -qq tmux socat ser2net python3-serial postgresql caddy tinyproxy-bin prometheus
          # The real editors run in user namespaces, which Ubuntu restricts by default.
          sudo sysctl -w kernel.apparmor_restrict_unprivileged_userns=0
          CHROMIUM=google-chrome .ci/run
      - if: runner.os == 'macOS'
        run: CHROMIUM="/Applications/Google Chrome.app/Contents/MacOS/Google Chrome" cargo test --locked
      # The end-to-end tests need Unix, so there the demo stands in for them.
      - if: runner.os == 'Windows'
        run: cargo test --locked && cargo run --locked -- demo

  archive:
    if: github.ref_type == 'tag'
    needs: check
    strategy:
      matrix:
        os: [ubuntu-22.04-arm, macos-latest, macos-15-intel, windows-latest]
    runs-on: ${{ matrix.os }}
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-node@v4
        with:
          node-version: 22
      - run: cargo xtask dist
      - uses: actions/upload-artifact@v4
        with:
          name: ${{ matrix.os }}
          path: target/dist/*.tar.gz
          if-no-files-found: error

  # Builds the last archive, and one npm package with every platform's binary.
  release:
    needs: archive
    runs-on: ubuntu-22.04
    permissions:
      contents: write
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-node@v4
        with:
          node-version: 22
      - uses: actions/download-artifact@v4
        with:
          path: archives
          merge-multiple: true
      - run: cargo xtask dist archives/*.tar.gz
      - name: The tag is the version in Cargo.toml
        run: test -f "target/dist/leasehold-${GITHUB_REF_NAME#v}.tgz"
      - run: gh release create "$GITHUB_REF_NAME" --draft --generate-notes archives/*.tar.gz target/dist/*
        env:
          GH_TOKEN: ${{ github.token }}
