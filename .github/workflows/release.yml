name: Release

on:
  push:
    tags: ["v*"]

permissions:
  contents: read

env:
  RUSTUP_TOOLCHAIN: "1.100"

jobs:
  build:
    strategy:
      matrix:
        include:
          - { target: x86_64-unknown-linux-gnu, runner: ubuntu-24.04 }
          - { target: aarch64-unknown-linux-gnu, runner: ubuntu-24.04-arm }
          - { target: x86_64-apple-darwin, runner: macos-15-intel }
          - { target: aarch64-apple-darwin, runner: macos-15 }
    runs-on: ${{ matrix.runner }}
    steps:
      - uses: actions/checkout@v7
      - uses: actions/setup-node@v7
        with:
          node-version: 26
      - run: rustup toolchain install "$RUSTUP_TOOLCHAIN" --profile minimal
      - run: scripts/package
      - uses: actions/upload-artifact@v7
        with:
          name: ${{ matrix.target }}
          path: |
            target/dist/*.tar.gz*
            target/npm/*.tgz

  publish:
    needs: build
    runs-on: ubuntu-24.04
    permissions:
      contents: write
      id-token: write
    steps:
      - uses: actions/checkout@v7
      - uses: actions/setup-node@v7
        with:
          node-version: 26
          registry-url: https://registry.npmjs.org
      # One directory for each target, since each has a copy of the main package.
      - uses: actions/download-artifact@v8
        with:
          path: artifacts
      - name: Publish the archives and the Homebrew formula
        env:
          GH_TOKEN: ${{ github.token }}
        run: |
          mkdir dist && cp artifacts/*/dist/* dist && cat dist/*.sha256 > dist/SHA256SUMS
          scripts/homebrew-formula dist "$GITHUB_SERVER_URL/$GITHUB_REPOSITORY" "${GITHUB_REF_NAME#v}" > dist/kimi-companion.rb
          gh release create "$GITHUB_REF_NAME" --generate-notes -- dist/*.tar.gz dist/SHA256SUMS dist/kimi-companion.rb
      - name: Publish the npm packages, the main one last
        env:
          NODE_AUTH_TOKEN: ${{ secrets.NPM_TOKEN }}
        run: |
          for package in ./artifacts/*/npm/kimi-companion-{linux,darwin}-*.tgz \
            "./artifacts/x86_64-unknown-linux-gnu/npm/kimi-companion-${GITHUB_REF_NAME#v}.tgz"; do
            npm publish --provenance "$package"
          done
