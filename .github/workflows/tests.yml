name: Tests

on:
  workflow_dispatch:
  pull_request:
  push:
    branches: [main]

permissions:
  contents: read

defaults:
  run:
    shell: bash

jobs:
  # One wheel for each system, built as for a release. Its tests run on the oldest Python, and again on the newest,
  # since the oldest gets neither the newest NumPy nor the newest scikit-learn.
  tests:
    strategy:
      fail-fast: false
      matrix:
        os: [ubuntu-latest, macos-latest, windows-latest]
    runs-on: ${{ matrix.os }}
    timeout-minutes: 90
    steps:
      - uses: actions/checkout@v6
      - uses: actions/setup-python@v6
        with:
          python-version: "3.11"
      - name: Install OpenMP for the rivals
        if: runner.os == 'macOS'
        run: brew install libomp
      - name: Build the wheel
        # Not bash on Windows, whose link.exe would hide Microsoft's.
        shell: pwsh
        run: python -m pip wheel . --no-deps --wheel-dir dist --config-settings=setup-args=-Dpython.allow_limited_api=true
      - name: Install it
        run: python -m pip install "$(ls dist/*.whl)[test]"
      - name: Check the fingerprints
        run: python tests/golden/fits.py
      - name: Test
        run: python -m pytest -q -n auto --dist loadgroup
      - uses: actions/setup-python@v6
        with:
          python-version: "3.14"
      - name: Run the same wheel on the newest Python
        run: |
          python -m pip install dist/*.whl
          python tests/check_installed.py
          python tests/golden/fits.py
          python -m pip install "$(ls dist/*.whl)[test]"
          python -m pytest -q -n auto --dist loadgroup
