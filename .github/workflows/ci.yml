name: CI

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

concurrency:
  group: ${{ github.workflow }}-${{ github.ref }}
  cancel-in-progress: ${{ github.event_name == 'pull_request' }}

jobs:
  check:
    runs-on: ubuntu-latest
    container: debian:12
    timeout-minutes: 60
    env:
      CCACHE_DIR: /tmp/ccache
    steps:
      - name: Install what starts the build, which installs the rest
        run: apt-get update -qq && apt-get install -y -qq --no-install-recommends ca-certificates git make python3
      - uses: actions/checkout@v4
      - uses: actions/cache@v4
        with:
          path: /tmp/ccache
          key: ccache-${{ github.sha }}
          restore-keys: ccache-
      - run: .ci/run
