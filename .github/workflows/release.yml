# Builds a wheel and a binary for each platform, tries both outside the checkout, and attaches them to a draft release.
name: Release
on:
  push:
    tags: ["v*"]
  workflow_dispatch:
permissions:
  contents: read
defaults:
  run:
    shell: bash
jobs:
  build:
    strategy:
      fail-fast: false
      matrix:
        include:
          - { runner: ubuntu-22.04, platform: linux-x86_64 }
          - { runner: ubuntu-22.04-arm, platform: linux-aarch64 }
          - { runner: macos-latest, platform: macos-arm64 }
    runs-on: ${{ matrix.runner }}
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with: { python-version: "3.11" }
      - run: rustup update stable
      - name: Build the binary
        env: { PLATFORM: "${{ matrix.platform }}" }
        run: |
          cargo build --release --locked
          mkdir dist
          tar -czf "dist/rackwise-$PLATFORM.tar.gz" LICENSE-APACHE LICENSE-MIT -C target/release rackwise
      - name: Build the wheel
        run: |
          python -m pip install "maturin>=1.9.4,<2"
          maturin build --locked --out dist
      - name: Try both
        run: |
          python -m pip install dist/*.whl
          tests/installed "$PWD/target/release/rackwise"
          tests/installed "$(command -v rackwise)"
      - uses: actions/upload-artifact@v4
        with: { name: "${{ matrix.platform }}", path: dist }
  publish:
    if: github.ref_type == 'tag'
    needs: build
    runs-on: ubuntu-latest
    permissions:
      contents: write
    steps:
      - uses: actions/download-artifact@v4
        with: { path: dist, merge-multiple: true }
      - run: gh release create "$GITHUB_REF_NAME" dist/* --draft --repo "$GITHUB_REPOSITORY" --notes "See CHANGELOG.md."
        env: { GH_TOKEN: "${{ github.token }}" }
