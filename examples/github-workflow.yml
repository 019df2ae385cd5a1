# A gate for a patch set. Copy this file to .github/workflows/, and call it from the workflow that
# installs PostgreSQL without and with the patches, as docs/ci.md shows. The repository holds
# known.toml, which may be empty at first. Further options go into a pytest.ini beside it, and your
# own tests and workloads into the folder replication-tests/.
name: Replication performance

on:
  workflow_call:
    inputs:
      installs:
        description: An artifact with installs.tar, which holds the prefixes baseline/ and candidate/
        type: string
        required: true
      plugin:
        description: What pip is to install, such as pytest-parallel-apply[fetch] @ git+URL@COMMIT
        type: string
        required: true
      options:
        description: More options for pytest, such as --pa-profile=ci
        type: string
        default: ""
      packages:
        description: Ubuntu's packages for libraries that the installs need, with spaces between
        type: string
        default: ""

env:
  PLUGIN: ${{ inputs.plugin }}
  PYTEST_PARALLEL_APPLY_CACHE: /tmp/parallel-apply-cache

jobs:
  shard:
    runs-on: ubuntu-latest
    strategy:
      fail-fast: false
      matrix:
        shard: [1, 2, 3, 4] # If you change this, change the 4 in --pa-shard below too.
    env:
      SHARD: ${{ matrix.shard }}
      PYTEST_ADDOPTS: ${{ inputs.options }}
    steps:
      - uses: actions/checkout@v4
        with:
          sparse-checkout: |
            /known.toml
            /pytest.ini
            /replication-tests/
          sparse-checkout-cone-mode: false
      - uses: actions/download-artifact@v4
        with:
          name: ${{ inputs.installs }}
      # Each entry of the cache carries its own key, so any earlier copy is safe to restore.
      - uses: actions/cache@v4
        with:
          path: /tmp/parallel-apply-cache
          key: parallel-apply-${{ matrix.shard }}-${{ github.run_id }}
          restore-keys: parallel-apply-${{ matrix.shard }}-
      - uses: actions/setup-python@v5
        with:
          python-version: "3.13"
      - name: Install the plugin
        run: pip install "$PLUGIN"
      - name: Install the libraries
        if: ${{ inputs.packages != '' }}
        env:
          PACKAGES: ${{ inputs.packages }}
        run: sudo apt-get update && echo "$PACKAGES" | xargs sudo apt-get install -y
      - name: Unpack the installs
        run: tar -xf installs.tar
      # The next job gives the verdict. It is never green if a shard has left no results.
      - name: Compare
        continue-on-error: true
        run: >
          pytest --pa-bin=baseline=baseline --pa-bin=candidate=candidate --pa-suite
          --pa-known=known.toml --pa-shard="$SHARD/4" --pa-out="shard$SHARD"
      - uses: actions/upload-artifact@v4
        with:
          name: shard${{ matrix.shard }}
          path: shard${{ matrix.shard }}

  verdict:
    needs: shard
    if: ${{ !cancelled() }}
    runs-on: ubuntu-latest
    steps:
      - uses: actions/download-artifact@v4
        with:
          pattern: shard*
      - uses: actions/setup-python@v5
        with:
          python-version: "3.13"
      - name: Install the plugin
        run: pip install "$PLUGIN"
      - name: Merge the shards
        run: pytest-parallel-apply merge shard* --out=results
      - name: Show the summary
        if: ${{ !cancelled() }}
        run: cat results/summary.md >> "$GITHUB_STEP_SUMMARY"
      - uses: actions/upload-artifact@v4
        if: ${{ !cancelled() }}
        with:
          name: results
          path: results
