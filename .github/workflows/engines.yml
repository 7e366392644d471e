# Builds every engine across the matrix and publishes it. docs/publishing.md says what to set.
name: engines

on:
  push:
    tags: ["v*"]
  workflow_dispatch:

permissions:
  contents: read

concurrency: engines

env:
  VARIANTKIT_REGISTRY: ${{ vars.REGISTRY }}

defaults:
  run:
    shell: bash

jobs:
  plan:
    if: vars.REGISTRY != ''
    runs-on: ubuntu-24.04
    outputs:
      matrix: ${{ steps.plan.outputs.matrix }}
      engines: ${{ steps.plan.outputs.engines }}
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - uses: ./.github/actions/setup
      - id: plan
        env:
          VARIANTKIT_USERNAME: ${{ secrets.REGISTRY_USERNAME }}
          VARIANTKIT_PASSWORD: ${{ secrets.REGISTRY_PASSWORD }}
        run: |
          matrix=$(variantkit matrix --project . --format github)
          engines=$(variantkit matrix --project . --registry source --json | jq -c .engines)
          printf 'matrix=%s\nengines=%s\n' "$matrix" "$engines" >> "$GITHUB_OUTPUT"

  build:
    needs: plan
    if: fromJSON(needs.plan.outputs.matrix).include[0]
    name: ${{ matrix.name }}
    runs-on: ${{ matrix.runner }}
    container: ${{ matrix.container || null }}
    strategy:
      fail-fast: false
      matrix: ${{ fromJSON(needs.plan.outputs.matrix) }}
    env:
      ENGINE: ${{ matrix.engine }}
      PLATFORM: ${{ matrix.platform }}
      TOOLCHAIN: ${{ matrix.toolchain }}
      TOOLKIT: ${{ matrix.toolkit }}
      PARTS: ${{ matrix.parts }}
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - uses: ./.github/actions/setup
      - run: variantkit toolchain "$TOOLCHAIN" --project . --platform "$PLATFORM" --gpu "$TOOLKIT"
      - run: variantkit build "$ENGINE" --project . --toolchain "$TOOLCHAIN" --platform "$PLATFORM" --parts "$PARTS" --out out
      # Only this step sees the token: the engine's own build scripts never do.
      - env:
          VARIANTKIT_USERNAME: ${{ secrets.REGISTRY_USERNAME }}
          VARIANTKIT_PASSWORD: ${{ secrets.REGISTRY_PASSWORD }}
        run: variantkit publish "$ENGINE" "$VARIANTKIT_REGISTRY" --project . --from oci:out --parts-only

  release:
    needs: [plan, build]
    # Also when nothing needed building. One engine's failed job holds back only that engine.
    if: ${{ !cancelled() && needs.plan.result == 'success' }}
    runs-on: ubuntu-24.04
    permissions:
      contents: read
      id-token: write # for keyless signing
    strategy:
      fail-fast: false
      matrix:
        engine: ${{ fromJSON(needs.plan.outputs.engines) }}
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - uses: ./.github/actions/setup
      - env:
          ENGINE: ${{ matrix.engine }}
          VARIANTKIT_USERNAME: ${{ secrets.REGISTRY_USERNAME }}
          VARIANTKIT_PASSWORD: ${{ secrets.REGISTRY_PASSWORD }}
          COSIGN_PRIVATE_KEY: ${{ secrets.COSIGN_PRIVATE_KEY }}
          COSIGN_PASSWORD: ${{ secrets.COSIGN_PASSWORD }}
        run: |
          signing=(--keyless)
          if [ -n "$COSIGN_PRIVATE_KEY" ]; then signing=(--sign-key env://COSIGN_PRIVATE_KEY); fi
          variantkit publish "$ENGINE" "$VARIANTKIT_REGISTRY" --project . --from "$VARIANTKIT_REGISTRY" "${signing[@]}"

  # With no credentials, as a user would.
  verify:
    needs: [plan, release]
    if: ${{ !cancelled() && needs.release.result == 'success' }}
    runs-on: ${{ matrix.runner }}
    strategy:
      fail-fast: false
      matrix:
        engine: ${{ fromJSON(needs.plan.outputs.engines) }}
        runner: [ubuntu-22.04, ubuntu-24.04-arm, macos-15]
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - uses: ./.github/actions/setup
      - env:
          ENGINE: ${{ matrix.engine }}
        run: |
          variantkit install "$ENGINE" --project .
          variantkit verify "$ENGINE"
