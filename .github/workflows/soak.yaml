name: Soak

on:
  schedule:
    - cron: "17 2 * * 0"
  workflow_dispatch:

permissions:
  contents: read

jobs:
  soak:
    strategy:
      fail-fast: false
      matrix:
        part: [faults, standalone, upgrade, transports, field-cases]
    runs-on: ubuntu-24.04
    timeout-minutes: 180
    steps:
      - uses: actions/checkout@v5
        with:
          fetch-depth: 0
      - uses: mamba-org/setup-micromamba@v2
      - run: rustup default 1.95
      - run: make soak-${{ matrix.part }}
