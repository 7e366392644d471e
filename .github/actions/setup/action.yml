name: Set up variantkit
description: Installs variantkit from this checkout, with micromamba and cosign. It works in a vendor's container too.
runs:
  using: composite
  steps:
    - uses: mamba-org/setup-micromamba@v2
      with:
        environment-name: variantkit
        create-args: python=3.12 pip git cosign=3 jq
        condarc: "channels: [conda-forge]"
        init-shell: none
    - shell: bash
      run: |
        bin=$MAMBA_ROOT_PREFIX/envs/variantkit/bin
        "$bin/python" -m pip install .
        echo "$bin" >> "$GITHUB_PATH"
