name: Set up variantkit
description: Installs variantkit from this action's own commit, and cosign 3.
inputs:
  cosign:
    description: Install cosign, which signing and checking a signature need.
    default: "true"
  free-disk:
    description: Delete the SDKs that come with a GitHub-hosted Linux runner, to make room for a large toolchain.
    default: "false"
runs:
  using: composite
  steps:
    - name: Free the disk
      if: inputs.free-disk == 'true' && runner.environment == 'github-hosted' && runner.os == 'Linux' && !job.container.id
      shell: bash
      run: sudo rm -rf /usr/local/lib/android /usr/local/.ghcup /usr/share/dotnet /usr/share/swift /opt/hostedtoolcache/CodeQL
    # Not setup-python: a container or a self-hosted runner may be any Linux, with no git.
    - uses: mamba-org/setup-micromamba@v2
      with:
        environment-name: variantkit
        create-args: python=3.12 pip git
        condarc: "channels: [conda-forge]"
        init-shell: none
    - name: Install variantkit
      shell: bash
      run: |
        tools=$MAMBA_ROOT_PREFIX/envs/variantkit/bin
        "$tools/python" -I -m pip install --quiet "$GITHUB_ACTION_PATH"
        # By links, so that the job keeps its own Python.
        linked=$RUNNER_TEMP/variantkit-bin
        mkdir -p "$linked"
        ln -sf "$tools/variantkit" "$linked"
        command -v git > /dev/null || ln -sf "$tools/git" "$linked"
        echo "$linked" >> "$GITHUB_PATH"
    - if: inputs.cosign == 'true'
      uses: sigstore/cosign-installer@v4.1.2
