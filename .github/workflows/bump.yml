# Proposes newer pins, of the engines and of OpenSSL, as a pull request, and rehearses them.
name: bump

on:
  schedule:
    - cron: "17 4 * * 1"
  workflow_dispatch:
  workflow_call:

permissions:
  contents: read

defaults:
  run:
    shell: bash

jobs:
  bump:
    # A fork that publishes nothing gets no weekly pull request.
    if: github.event_name != 'schedule' || vars.REGISTRY != ''
    runs-on: ubuntu-24.04
    permissions:
      contents: write
      pull-requests: write
    outputs:
      commit: ${{ steps.propose.outputs.commit }}
      engines: ${{ steps.propose.outputs.engines }}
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
      - name: Move the pins
        working-directory: project
        run: variantkit bump --project . --json | tee "$RUNNER_TEMP/bumps.json"
      - name: Propose those that moved, even if a source failed
        id: propose
        if: ${{ !cancelled() }}
        working-directory: project
        env:
          GH_TOKEN: ${{ github.token }}
        run: |
          if git diff --quiet; then exit 0; fi
          gh auth setup-git
          git switch -c new-pins
          git -c user.name='github-actions[bot]' -c user.email='41898282+github-actions[bot]@users.noreply.github.com' \
            commit --all --message 'Move the engine pins to their newest sources'
          git push --force origin new-pins
          # Indented as code, since a summary may quote a server's error.
          jq -r '.[] | "\(.engine): \(.summary)" | "    " + gsub("[\r\n]+"; " ")' "$RUNNER_TEMP/bumps.json" > "$RUNNER_TEMP/body"
          if [ -z "$(gh pr list --head new-pins)" ]; then
            gh pr create --head new-pins --title 'New engine pins' --body-file "$RUNNER_TEMP/body"
          else
            gh pr edit new-pins --body-file "$RUNNER_TEMP/body"
          fi
          moved=$(jq -c 'map(select(.changed).engine)' "$RUNNER_TEMP/bumps.json")
          engines=$(variantkit matrix --project . --registry source --json |
            jq -c --argjson moved "$moved" '.engines | map(select(IN($moved[])))')
          printf 'commit=%s\nengines=%s\n' "$(git rev-parse HEAD)" "$engines" >> "$GITHUB_OUTPUT"

  # Called from here, because a pull request that a workflow opens starts no workflow by itself.
  rehearse:
    needs: bump
    if: ${{ !cancelled() && needs.bump.outputs.commit != '' && needs.bump.outputs.engines != '[]' }}
    name: ${{ matrix.engine }}
    strategy:
      fail-fast: false
      matrix:
        engine: ${{ fromJSON(needs.bump.outputs.engines) }}
    uses: ./.github/workflows/rehearse.yml
    with:
      engine: ${{ matrix.engine }}
      ref: ${{ needs.bump.outputs.commit }}

  report:
    needs: [bump, rehearse]
    if: ${{ !cancelled() && needs.rehearse.result != 'skipped' }}
    runs-on: ubuntu-24.04
    permissions:
      statuses: write
    steps:
      - name: Show the result on the pull request
        env:
          GH_TOKEN: ${{ github.token }}
          COMMIT: ${{ needs.bump.outputs.commit }}
          STATE: ${{ needs.rehearse.result == 'success' && 'success' || 'failure' }}
        run: >-
          gh api "repos/$GITHUB_REPOSITORY/statuses/$COMMIT" -f context=rehearsal -f "state=$STATE"
          -f "target_url=$GITHUB_SERVER_URL/$GITHUB_REPOSITORY/actions/runs/$GITHUB_RUN_ID"
