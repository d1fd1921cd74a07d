# Publishes every package when a tag such as v0.2.0 is pushed. No token is stored: each project on
# the index must name this workflow and the environment `publish` as its trusted publisher.
name: Publish

on:
  push:
    tags: ["v[0-9]*"]

permissions:
  contents: read

jobs:
  check:
    runs-on: ubuntu-latest
    container: python:3.11-bookworm
    timeout-minutes: 90
    steps:
      - uses: actions/checkout@v4
      - run: bash .ci/run

  build:
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v4
      - run: pipx run uv build --all-packages
      - name: Every package has the tag's version
        run: |
          for wheel in dist/*.whl; do
            [[ $wheel == *"-${GITHUB_REF_NAME#v}-"* ]] || { echo "$wheel is not $GITHUB_REF_NAME"; exit 1; }
          done
      - uses: actions/upload-artifact@v4
        with:
          name: dist
          path: dist/

  # Only this job can get a publishing token, and it runs none of the project's code.
  publish:
    needs: [check, build]
    runs-on: ubuntu-latest
    environment: publish
    permissions:
      id-token: write
    steps:
      - uses: actions/download-artifact@v4
        with:
          name: dist
          path: dist/
      - uses: pypa/gh-action-pypi-publish@release/v1
