# One engine, from its plan to its promotion. engines.yml calls it for each, so that none holds back another.
name: engine

on:
  workflow_call:
    inputs:
      engine: { type: string, required: true }
      channel: { type: string, default: stable }
    secrets:
      REGISTRY_USERNAME: { required: true }
      REGISTRY_PASSWORD: { required: true }
      COSIGN_PRIVATE_KEY: { required: false }
      COSIGN_PASSWORD: { required: false }

permissions:
  contents: read

env:
  ENGINE: ${{ inputs.engine }}
  CHANNEL: ${{ inputs.channel }}
  VARIANTKIT_REGISTRY: ${{ vars.REGISTRY }}

defaults:
  run:
    shell: bash
    working-directory: project

jobs:
  plan:
    runs-on: ubuntu-24.04
    outputs:
      build: ${{ steps.plan.outputs.build }}
      verify: ${{ steps.plan.outputs.verify }}
    steps:
      - &check-out-project
        uses: actions/checkout@v5
        with:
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
      # A keyless signature names this file, not its caller, so another repository must not get one.
      - name: Check the signing key
        env:
          COSIGN_PRIVATE_KEY: ${{ secrets.COSIGN_PRIVATE_KEY }}
          COSIGN_PASSWORD: ${{ secrets.COSIGN_PASSWORD }}
          WORKFLOW_REPOSITORY: ${{ fromJSON(toJSON(job)).workflow_repository }}
        run: |
          if [ -n "$COSIGN_PRIVATE_KEY" ]; then
            cosign public-key --key env://COSIGN_PRIVATE_KEY ||
              { echo "::error::COSIGN_PASSWORD does not open COSIGN_PRIVATE_KEY. Set both secrets again."; exit 1; }
          elif [ -n "$COSIGN_PASSWORD" ]; then
            echo "::error::COSIGN_PASSWORD is set, but COSIGN_PRIVATE_KEY is empty. Set it, or delete both to sign keylessly."
            exit 1
          elif [ "$WORKFLOW_REPOSITORY" != "$GITHUB_REPOSITORY" ]; then
            echo "::error::A keyless signature would name $WORKFLOW_REPOSITORY. Pass the secret COSIGN_PRIVATE_KEY."
            exit 1
          fi
      - name: Plan
        id: plan
        env: &login
          VARIANTKIT_USERNAME: ${{ secrets.REGISTRY_USERNAME }}
          VARIANTKIT_PASSWORD: ${{ secrets.REGISTRY_PASSWORD }}
        run: |
          variantkit matrix "$ENGINE" --project . --registry "$VARIANTKIT_REGISTRY" --channel "$CHANNEL" --claim --json |
            jq -r '"build=\(.jobs | tojson)", "verify=\(.verify | tojson)"' >> "$GITHUB_OUTPUT"

  build:
    needs: plan
    if: needs.plan.outputs.build != '[]'
    name: ${{ matrix.name }}
    runs-on: ${{ matrix.runner }}
    container: ${{ matrix.container || null }}
    timeout-minutes: ${{ matrix.timeout }}
    strategy:
      fail-fast: false
      matrix:
        include: ${{ fromJSON(needs.plan.outputs.build) }}
    env:
      PLATFORM: ${{ matrix.platform }}
      TOOLCHAIN: ${{ matrix.toolchain }}
      PARTS: ${{ matrix.parts }}
    steps:
      - *check-out-project
      - *check-out-variantkit
      - uses: ./variantkit
        with:
          cosign: false
          free-disk: ${{ matrix.free_disk }}
      - name: Build
        run: >-
          variantkit build "$ENGINE" --project . --toolchain "$TOOLCHAIN" --platform "$PLATFORM" --parts "$PARTS"
          --keep-going --out "$RUNNER_TEMP/parts"
      # Only this step is given the password; the engine's own build scripts are not.
      - name: Upload the parts that were built
        if: ${{ !cancelled() }}
        env: *login
        run: |
          if [ -e "$RUNNER_TEMP/parts/index.json" ]; then
            variantkit publish "$ENGINE" "$VARIANTKIT_REGISTRY" --project . --from "oci:$RUNNER_TEMP/parts" --parts-only
          fi

  release:
    needs: [plan, build]
    # Also when nothing needed building, and after a failed job, to name what is absent. A yanked release has no plan.
    if: ${{ !cancelled() && needs.plan.result == 'success' && needs.plan.outputs.verify != '[]' }}
    runs-on: ubuntu-24.04
    permissions: &may-sign
      contents: read
      id-token: write # for keyless signing
    outputs:
      release: ${{ steps.publish.outputs.release }}
    steps:
      - *check-out-project
      - *check-out-variantkit
      - uses: ./variantkit
      - name: Publish, and offer it to nobody yet
        id: publish
        env: &login-and-key
          VARIANTKIT_USERNAME: ${{ secrets.REGISTRY_USERNAME }}
          VARIANTKIT_PASSWORD: ${{ secrets.REGISTRY_PASSWORD }}
          COSIGN_PRIVATE_KEY: ${{ secrets.COSIGN_PRIVATE_KEY }}
          COSIGN_PASSWORD: ${{ secrets.COSIGN_PASSWORD }}
        run: |
          signing=(--keyless)
          if [ -n "$COSIGN_PRIVATE_KEY" ]; then signing=(--sign-key env://COSIGN_PRIVATE_KEY); fi
          variantkit publish "$ENGINE" "$VARIANTKIT_REGISTRY" --project . --from "$VARIANTKIT_REGISTRY" \
            --no-promote "${signing[@]}" --json | jq -r '"release=\(.release)"' >> "$GITHUB_OUTPUT"

  verify:
    needs: [plan, release]
    if: ${{ !cancelled() && needs.release.result == 'success' }}
    name: verify ${{ matrix.platform }}
    runs-on: ${{ matrix.runner }}
    strategy:
      fail-fast: false
      matrix:
        include: ${{ fromJSON(needs.plan.outputs.verify) }}
    steps:
      - *check-out-project
      - *check-out-variantkit
      - uses: ./variantkit
      - name: Install and verify it with no credentials, as a user would
        env:
          RELEASE: ${{ needs.release.outputs.release }}
          HOST: ${{ matrix.host }}
          # Empty on a self-hosted runner too.
          VARIANTKIT_HOME: ${{ runner.temp }}/home
          VARIANTKIT_CACHE: ${{ runner.temp }}/cache
        run: |
          if [ -z "$HOST" ]; then
            variantkit install "$ENGINE@$RELEASE" --project . --from "$VARIANTKIT_REGISTRY"
            variantkit verify "$ENGINE"
          else
            # This runner cannot run what it cross-compiled, so the parts are only fetched, checked and assembled.
            echo "$HOST" > "$RUNNER_TEMP/host.json"
            variantkit export "$ENGINE@$RELEASE" --project . --from "$VARIANTKIT_REGISTRY" \
              --format dir --host "$RUNNER_TEMP/host.json" --out "$RUNNER_TEMP/export"
          fi

  promote:
    needs: [release, verify]
    if: ${{ !cancelled() && needs.verify.result == 'success' }}
    runs-on: ubuntu-24.04
    permissions: *may-sign
    env:
      RELEASE: ${{ needs.release.outputs.release }}
    steps:
      - *check-out-project
      - *check-out-variantkit
      - uses: ./variantkit
      - name: Promote
        env: *login-and-key
        run: |
          signing=(--keyless)
          if [ -n "$COSIGN_PRIVATE_KEY" ]; then signing=(--sign-key env://COSIGN_PRIVATE_KEY); fi
          variantkit promote "$ENGINE@$RELEASE" "$VARIANTKIT_REGISTRY" --project . --channel "$CHANNEL" "${signing[@]}"
