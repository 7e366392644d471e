name: tests

on:
  push:
    branches: [main]
  pull_request:
  schedule:
    - cron: "17 3 * * *"

permissions:
  contents: read

jobs:
  tests:
    runs-on: ubuntu-24.04
    timeout-minutes: 120
    container:
      image: python:3.11-bookworm
      options: --privileged # some tests mount full, noexec and read-only file systems
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
          fetch-depth: 0 # tests/promises runs the released commits from the history
      - uses: mamba-org/setup-micromamba@v2
      - run: |
          git config --global --add safe.directory "$PWD"
          bash .ci/run ${BUILDS:+--builds}
        env:
          BUILDS: ${{ github.event_name == 'schedule' && 'yes' || '' }}
          VARIANTKIT_TEST_WITHOUT_SHARED: "1" # the public host captures are not in the repository
