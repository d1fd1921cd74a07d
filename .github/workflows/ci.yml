name: CI

on:
  push:
    branches: [main]
  pull_request:
  schedule:
    - cron: "17 4 * * *" # Frameworks release every few days.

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
          - { python: "3.14", resolution: highest }
    steps:
      - uses: actions/checkout@v4
      - run: sudo apt-get update && sudo apt-get install -y redis-server && pipx install uv
      - run: .ci/without-frameworks ${{ matrix.python }} ${{ matrix.resolution }}

  frameworks:
    if: github.event_name == 'schedule'
    runs-on: ubuntu-latest
    timeout-minutes: 60
    strategy:
      fail-fast: false
      matrix:
        end: [lowest, newest]
        framework: [pydantic-ai, langchain, maf, adk, openai-client]
    steps:
      - uses: actions/checkout@v4
      - run: pipx install uv
      - run: .ci/framework-versions ${{ matrix.end }} ${{ matrix.framework }}

  build:
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v4
      - run: pipx run uv build --all-packages
      - uses: actions/upload-artifact@v4
        with:
          name: dist
          path: dist/
