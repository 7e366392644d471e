name: wheels

on:
  push:
    tags: ["v*"]
  workflow_dispatch:

permissions:
  contents: read

jobs:
  wheels:
    runs-on: ${{ matrix.runner }}
    strategy:
      fail-fast: false
      matrix:
        include:
          # On Linux, cibuildwheel makes both a manylinux and a musllinux wheel.
          - { runner: ubuntu-24.04, archs: x86_64 }
          - { runner: ubuntu-24.04-arm, archs: aarch64 }
          - { runner: macos-15, archs: x86_64 arm64 }
          - { runner: windows-2025, archs: AMD64 }
    steps:
      # The wheel's recipes and native sources are reached through links, and parts' keys depend on their exact bytes.
      - name: Check files out as they are
        shell: bash
        run: git config --global core.symlinks true && git config --global core.autocrlf false
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - uses: pypa/cibuildwheel@v3.2.1
        env:
          CIBW_ARCHS: ${{ matrix.archs }}
      - uses: actions/upload-artifact@v4
        with:
          name: wheels-${{ matrix.runner }}
          path: wheelhouse/*.whl

  release:
    needs: wheels
    if: github.ref_type == 'tag'
    runs-on: ubuntu-24.04
    permissions:
      contents: write
    steps:
      - uses: actions/download-artifact@v5
        with:
          pattern: wheels-*
          merge-multiple: true
          path: wheelhouse
      - name: Attach the wheels to the tag's release
        env:
          GH_TOKEN: ${{ github.token }}
          GH_REPO: ${{ github.repository }}
        run: |
          gh release view "$GITHUB_REF_NAME" > /dev/null 2>&1 ||
            gh release create "$GITHUB_REF_NAME" --verify-tag --generate-notes
          gh release upload "$GITHUB_REF_NAME" wheelhouse/*.whl --clobber
