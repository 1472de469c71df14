name: Tests

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  tests:
    strategy:
      fail-fast: false
      matrix:
        os: [ubuntu-latest, macos-latest, windows-latest]
        python: ["3.13"]
        include:
          - os: ubuntu-latest
            python: "3.11"
    runs-on: ${{ matrix.os }}
    timeout-minutes: 90
    env:
      DIFFUSION_DEVICE: cpu
      PYTHONUTF8: "1"
    steps:
      - uses: actions/checkout@v7
      - uses: actions/setup-python@v7
        with:
          python-version: ${{ matrix.python }}
      - name: Install PyTorch without CUDA
        if: runner.os == 'Linux'
        env:
          TORCH: ${{ matrix.python == '3.11' && 'torch==2.11.*' || 'torch' }}
        run: |
          python -m venv .venv
          .venv/bin/pip install "$TORCH" torchvision --index-url https://download.pytorch.org/whl/cpu
      - run: python run.py test
      - name: Lint and check types
        if: runner.os == 'Linux' && matrix.python == '3.11'
        run: |
          .venv/bin/ruff check .
          .venv/bin/ruff format --check .
          .venv/bin/mypy
