# Proposes newer engine pins as a pull request.
name: bump

on:
  schedule:
    - cron: "17 4 * * 1"
  workflow_dispatch:

permissions:
  contents: read

jobs:
  bump:
    if: vars.REGISTRY != ''
    runs-on: ubuntu-24.04
    permissions:
      contents: write
      pull-requests: write
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - uses: ./.github/actions/setup
      - run: variantkit bump --project . > "$RUNNER_TEMP/summary"
      - env:
          GH_TOKEN: ${{ github.token }}
        run: |
          if git diff --quiet; then exit 0; fi
          gh auth setup-git
          git switch -c new-pins
          git -c user.name='github-actions[bot]' -c user.email='41898282+github-actions[bot]@users.noreply.github.com' \
            commit --all --message 'Move the engine pins to their newest sources'
          git push --force origin new-pins
          if [ -z "$(gh pr list --head new-pins)" ]; then
            gh pr create --title 'New engine pins' --body-file "$RUNNER_TEMP/summary"
          fi
