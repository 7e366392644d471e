# Installs upstream's newest binaries from GitHub itself. The tests use a loopback server, so only this notices a renamed asset.
name: upstream

on:
  schedule:
    - cron: "41 5 * * 1"
  workflow_dispatch:

permissions:
  contents: read

env:
  GH_TOKEN: ${{ github.token }}

defaults:
  run:
    shell: bash

jobs:
  install:
    strategy:
      fail-fast: false
      matrix:
        runner: [ubuntu-24.04, ubuntu-24.04-arm, macos-15, windows-2025]
        engine: [llama, whisper]
        exclude:
          - { runner: macos-15, engine: whisper }
    runs-on: ${{ matrix.runner }}
    timeout-minutes: 30
    env:
      ENGINE: ${{ matrix.engine }}
    steps:
      - name: Check files out as they are
        run: git config --global core.symlinks true && git config --global core.autocrlf false
      - &check-out
        uses: actions/checkout@v5
        with:
          persist-credentials: false
      - &python
        uses: actions/setup-python@v6
        with:
          python-version: "3.13"
      - if: runner.os == 'Windows' # the native code needs GCC or clang
        run: printf 'CMAKE_GENERATOR=Ninja\nCC=gcc\n' >> "$GITHUB_ENV"
      - run: pip install .
      - name: Install it, and run its first model
        run: |
          model=$(variantkit recipe "$ENGINE" --json | jq -r '.models | keys_unsorted[0]')
          variantkit install "$ENGINE" --from upstream --gpu none --model "$model"
          variantkit verify "$ENGINE"

  # No runner has a GPU, but every archive can be downloaded, measured and packed.
  pack:
    strategy:
      fail-fast: false
      matrix:
        engine: [llama, whisper]
    runs-on: ubuntu-24.04
    timeout-minutes: 90
    env:
      ENGINE: ${{ matrix.engine }}
    steps:
      - *check-out
      - *python
      - run: pip install .
      - name: Check that the release has a part for each archive of the recipe
        run: |
          variantkit publish "$ENGINE" oci:packed --from upstream
          variantkit recipe "$ENGINE" --json |
            jq -r '.releases.archives[] | select(.whole and .gpu == "sycl" | not) | "\(.platform) \(.gpu // "none")"' | sort -u > expected
          variantkit show "$ENGINE" --from oci:packed --json |
            jq -r '.parts[] | "\(.platform) \(if .kind == "gpu" then .name | match("^[a-z]+").string else "none" end)"' | sort -u > found
          comm -23 expected found | tee absent
          test ! -s absent
