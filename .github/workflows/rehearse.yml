# Tries each kind of job in one engine's matrix, on its own runner, and publishes nothing.
name: rehearse

on:
  workflow_dispatch:
    inputs: &inputs
      engine:
        description: The engine's name.
        type: string
        required: true
      ref:
        description: The commit to rehearse. By default, the one that the workflow runs on.
        type: string
        default: ""
  workflow_call:
    inputs: *inputs

permissions:
  contents: read

env:
  ENGINE: ${{ inputs.engine }}

defaults:
  run:
    shell: bash
    working-directory: project

jobs:
  list:
    runs-on: ubuntu-24.04
    outputs:
      matrix: ${{ steps.list.outputs.matrix }}
    steps:
      - &check-out-project
        uses: actions/checkout@v5
        with:
          ref: ${{ inputs.ref }}
          path: project
          persist-credentials: false
      # This file's own repository and commit, whoever calls it. Through JSON, as actionlint lacks these two keys.
      - &check-out-variantkit
        uses: actions/checkout@v5
        with:
          repository: ${{ fromJSON(toJSON(job)).workflow_repository }}
          ref: ${{ fromJSON(toJSON(job)).workflow_sha }}
          path: variantkit
          persist-credentials: false
      - uses: ./variantkit
        with:
          cosign: false
      - name: List the kinds of job, each with the container and disk of its builds
        id: list
        run: |
          kinds=$(variantkit rehearse "$ENGINE" --project . --list --json)
          matrix=$(variantkit matrix "$ENGINE" --project . --registry source --json | jq -c --argjson kinds "$kinds" '
            {include: [$kinds.include[] as $kind
              | first(.jobs[] | select(.platform == $kind.platform and .toolkit == $kind.toolkit))
              | $kind + {container, free_disk}]}')
          echo "matrix=$matrix" >> "$GITHUB_OUTPUT"

  rehearse:
    needs: list
    if: fromJSON(needs.list.outputs.matrix).include[0]
    name: ${{ matrix.name }}
    runs-on: ${{ matrix.runner }}
    container: ${{ matrix.container || null }}
    strategy:
      fail-fast: false
      matrix: ${{ fromJSON(needs.list.outputs.matrix) }}
    steps:
      - *check-out-project
      - *check-out-variantkit
      - uses: ./variantkit
        with:
          cosign: false
          free-disk: ${{ matrix.free_disk }}
      - env:
          PLATFORM: ${{ matrix.platform }}
          TOOLKIT: ${{ matrix.toolkit }}
        run: variantkit rehearse "$ENGINE" --project . --platform "$PLATFORM" --gpu "$TOOLKIT"
