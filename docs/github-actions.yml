name: Agent tests
on: [push, pull_request]

jobs:
  shard:
    runs-on: ubuntu-latest
    strategy:
      fail-fast: false
      matrix:
        shard: [1, 2, 3]
    steps:
      - uses: actions/checkout@v5
      - run: cargo install --locked cargo-agent-test
      - run: cargo agent-test --workspace --profile ci --replay --no-tests pass --partition "hash:${{ matrix.shard }}/3"
      - uses: actions/upload-artifact@v4
        if: ${{ !cancelled() }}
        with:
          name: shard-${{ matrix.shard }}
          # Each member keeps its attempts in a report folder of its own.
          path: |
            **/tests/report
            !target

  merge:
    needs: shard
    if: ${{ !cancelled() }}
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v5
      - run: cargo install --locked cargo-agent-test
      - uses: actions/download-artifact@v5
        with:
          pattern: shard-*
          path: shards
      - run: cargo agent-test report merge shards --profile ci
      - run: cargo agent-test coverage --workspace --no-run --threshold 80
      - uses: actions/upload-artifact@v4
        if: ${{ !cancelled() }}
        with:
          name: agent-test-report
          path: tests/report
