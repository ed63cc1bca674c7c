name: Test

on:
  pull_request:
  # Publish calls this on every push to main.
  workflow_call:

permissions:
  contents: read

env:
  # PyPI's PyTorch brings 4 GB of CUDA, and a runner has 14 GB and no GPU.
  TORCH_INDEX: https://download.pytorch.org/whl/cpu

jobs:
  test:
    runs-on: ubuntu-latest
    timeout-minutes: 45
    strategy:
      fail-fast: false
      matrix:
        python: ["3.11", "3.13"]
    steps:
      - uses: actions/checkout@v7
        with:
          persist-credentials: false
      - uses: actions/setup-python@v7
        with:
          python-version: ${{ matrix.python }}
          cache: pip
          cache-dependency-path: requirements.lock
      - run: .ci/run
      # GitHub's Ubuntu image has Chromium. The site is the same under either Python.
      - name: Check the site in a browser
        if: matrix.python == '3.11'
        run: make browser
