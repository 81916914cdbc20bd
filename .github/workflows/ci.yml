name: CI

on:
  push:
    branches: [main]
    tags: ["v*"]
  pull_request:

permissions:
  contents: read

concurrency:
  group: ${{ github.workflow }}-${{ github.ref }}
  cancel-in-progress: true

jobs:
  checks:
    runs-on: ubuntu-24.04
    timeout-minutes: 40
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.11"
      - name: Install strace and fonts
        run: sudo apt-get update && sudo apt-get install -y strace fonts-dejavu-core fonts-noto-core
      - name: Install PyTorch without CUDA
        run: |
          python -m venv .venv
          .venv/bin/pip install --no-deps -c constraints.txt torch --index-url https://download.pytorch.org/whl/cpu
      - run: make lint
      - run: .venv/bin/python -c 'import netwright.csrc._kernels'
      # Not the oracle tests, whose data is outside the repository.
      - run: make test test-newest

  wheels:
    strategy:
      fail-fast: false
      matrix:
        # PyTorch has no recent release for Intel Macs.
        os: [ubuntu-24.04, ubuntu-24.04-arm, macos-14, windows-2022]
    runs-on: ${{ matrix.os }}
    timeout-minutes: 30
    defaults:
      run:
        shell: bash
    steps:
      - uses: actions/checkout@v4
      # Newer than the Python that builds the wheel, which must serve later ones too.
      - uses: actions/setup-python@v5
        with:
          python-version: "3.13"
      - run: python -m pip install 'cibuildwheel==3.*'
      - run: python -m cibuildwheel --output-dir dist
      # The build itself succeeds without them.
      - name: Fail if the wheel lacks the kernels
        run: |
          python -m pip install --no-deps dist/*.whl
          python -c 'import netwright.csrc._kernels'
      - uses: actions/upload-artifact@v4
        with:
          name: wheel-${{ matrix.os }}
          path: dist/*.whl
