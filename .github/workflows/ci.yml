name: CI

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  check:
    runs-on: ubuntu-latest
    container: python:3.11-bookworm # Debian, whose chromium is a package and not a snap.
    timeout-minutes: 90
    steps:
      - uses: actions/checkout@v4
      - run: bash .ci/run

  versions:
    runs-on: ubuntu-latest
    strategy:
      matrix:
        include:
          - { python: "3.11", resolution: lowest-direct }
          - { python: "3.12", resolution: highest }
          - { python: "3.13", resolution: highest }
    steps:
      - uses: actions/checkout@v4
      - run: sudo apt-get update && sudo apt-get install -y redis-server && pipx install uv
      - run: .ci/without-frameworks ${{ matrix.python }} ${{ matrix.resolution }}

  build:
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v4
      - run: pipx run uv build --all-packages
      - uses: actions/upload-artifact@v4
        with:
          name: dist
          path: dist/
