# Publishes engines, each through its own call of engine.yml. docs/workflows.md says what to set.
name: engines

on:
  push:
    tags: ["v*"]
  workflow_dispatch:
    inputs: &inputs
      engines:
        description: Names, with spaces or commas between. By default, all of the matrix.
        type: string
        default: ""
      channel:
        description: Where to promote each release once it is verified.
        type: string
        default: stable
  workflow_call:
    inputs: *inputs
    secrets:
      REGISTRY_USERNAME: { required: true }
      REGISTRY_PASSWORD: { required: true }
      COSIGN_PRIVATE_KEY: { required: false }
      COSIGN_PASSWORD: { required: false }

permissions:
  contents: read

defaults:
  run:
    shell: bash
    working-directory: project

jobs:
  list:
    runs-on: ubuntu-24.04
    outputs:
      engines: ${{ steps.list.outputs.engines }}
    steps:
      - uses: actions/checkout@v5
        with:
          path: project
          persist-credentials: false
      # This file's own repository and commit, whoever calls it. Through JSON, as actionlint lacks these two keys.
      - uses: actions/checkout@v5
        with:
          repository: ${{ fromJSON(toJSON(job)).workflow_repository }}
          ref: ${{ fromJSON(toJSON(job)).workflow_sha }}
          path: variantkit
          persist-credentials: false
      - uses: ./variantkit
        with:
          cosign: false
      - name: Check the settings
        env:
          REGISTRY: ${{ vars.REGISTRY }}
          HAS_USERNAME: ${{ secrets.REGISTRY_USERNAME != '' }}
          HAS_PASSWORD: ${{ secrets.REGISTRY_PASSWORD != '' }}
        run: |
          if [ -z "$REGISTRY" ]; then
            echo "::error::Nothing was published. Set the variable REGISTRY, such as quay.io/org/engines, or disable this workflow."
            exit 1
          elif [ "$HAS_USERNAME $HAS_PASSWORD" != "true true" ]; then
            echo "::error::Nothing was published. Set the secrets REGISTRY_USERNAME and REGISTRY_PASSWORD."
            exit 1
          fi
      - name: Check the matrix and list its engines
        id: list
        env:
          ENGINES: ${{ inputs.engines }}
        run: |
          read -ra named <<< "${ENGINES//,/ }"
          engines=$(variantkit matrix --project . --registry source --json -- "${named[@]}" | jq -c .engines)
          echo "engines=$engines" >> "$GITHUB_OUTPUT"

  engine:
    needs: list
    if: needs.list.outputs.engines != '[]'
    name: ${{ matrix.engine }}
    strategy:
      fail-fast: false
      matrix:
        engine: ${{ fromJSON(needs.list.outputs.engines) }}
    concurrency: variantkit-engine-${{ matrix.engine }}
    permissions:
      contents: read
      id-token: write # for keyless signing
    uses: ./.github/workflows/engine.yml
    with:
      engine: ${{ matrix.engine }}
      channel: ${{ inputs.channel || 'stable' }}
    secrets:
      REGISTRY_USERNAME: ${{ secrets.REGISTRY_USERNAME }}
      REGISTRY_PASSWORD: ${{ secrets.REGISTRY_PASSWORD }}
      COSIGN_PRIVATE_KEY: ${{ secrets.COSIGN_PRIVATE_KEY }}
      COSIGN_PASSWORD: ${{ secrets.COSIGN_PASSWORD }}
