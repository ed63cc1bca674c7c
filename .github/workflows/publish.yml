name: Publish

on:
  push:
    branches: [main]
  workflow_dispatch:

permissions:
  contents: read

env:
  # PyPI's PyTorch brings 4 GB of CUDA, and a runner has 14 GB and no GPU.
  TORCH_INDEX: https://download.pytorch.org/whl/cpu

concurrency:
  group: pages

jobs:
  test:
    uses: ./.github/workflows/test.yml

  build:
    runs-on: ubuntu-latest
    timeout-minutes: 45
    steps:
      - uses: actions/checkout@v7
        with:
          persist-credentials: false
      - uses: actions/setup-python@v7
        with:
          python-version: "3.11"
          cache: pip
          cache-dependency-path: requirements.lock
      - run: make book
      - uses: actions/upload-pages-artifact@v5
        with:
          path: _build/html

  deploy:
    needs: [test, build]
    runs-on: ubuntu-latest
    timeout-minutes: 10
    permissions:
      id-token: write
      pages: write
    environment:
      name: github-pages
      url: ${{ steps.deployment.outputs.page_url }}
    steps:
      - id: deployment
        uses: actions/deploy-pages@v5
