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

  # Nothing is compiled on Windows, so Linux makes what its tests install.
  windows-files:
    runs-on: ubuntu-24.04
    timeout-minutes: 45
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - &python
        uses: actions/setup-python@v6
        with:
          python-version: "3.13"
      - run: pip install '.[test]'
      - run: python -m support.wine "$RUNNER_TEMP/files"
        working-directory: tests
      - uses: actions/upload-artifact@v4
        with:
          name: windows-files
          path: ${{ runner.temp }}/files

  windows:
    needs: windows-files
    runs-on: windows-2025
    timeout-minutes: 45
    defaults:
      run:
        shell: bash
    steps:
      - name: Check files out as they are
        run: git config --global core.symlinks true && git config --global core.autocrlf false
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - *python
      - uses: actions/download-artifact@v5
        with:
          name: windows-files
          path: ${{ runner.temp }}/files
      - run: pip install '.[test]'
        env: { CMAKE_GENERATOR: Ninja, CC: gcc } # the native code needs GCC or clang
      - run: pytest tests/unit tests/integration/windows
        env:
          VARIANTKIT_TEST_WINDOWS_FILES: ${{ runner.temp }}/files
          VARIANTKIT_TEST_WITHOUT_SHARED: "1"
