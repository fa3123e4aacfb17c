# Copy to .github/workflows/. Four machines share the cases, and a last job joins their results.
name: conformance (sharded)

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  shard:
    runs-on: ubuntu-latest
    timeout-minutes: 60
    strategy:
      fail-fast: false # one red shard must not cancel the others
      matrix:
        shard: [1, 2, 3, 4]
    steps:
      - uses: actions/checkout@v5
      - uses: actions/setup-python@v6
        with:
          python-version: "3.12"
      - run: pip install nox
      - run: nox -s conformance -- --shard ${{ matrix.shard }}/${{ strategy.job-total }}
      - name: Keep this shard's results
        if: always()
        uses: actions/upload-artifact@v6
        with:
          name: shard-${{ matrix.shard }}
          path: build/results/
          overwrite: true # when a job is run again

  # Make this the required check: it also fails if a shard left no results, or judged another build.
  conformance:
    needs: shard
    if: ${{ !cancelled() }}
    runs-on: ubuntu-latest
    timeout-minutes: 30
    steps:
      - uses: actions/checkout@v5
      - uses: actions/setup-python@v6
        with:
          python-version: "3.12"
      - name: Install opconform # in another repository, as your noxfile does
        run: pip install .
      - uses: actions/download-artifact@v7
        with:
          pattern: shard-*
          path: shards
      - name: Join the shards
        run: |
          shopt -s globstar
          opconform merge shards/**/*.jsonl --results build/results/merged.jsonl
      - name: Write the reports
        if: always()
        run: |
          opconform report build/results/merged.jsonl --junit build/reports/junit.xml \
            --html build/reports/report.html --markdown build/reports/summary.md
          cat build/reports/summary.md >> "$GITHUB_STEP_SUMMARY"
      - name: Keep the results and the reports
        if: always()
        uses: actions/upload-artifact@v6
        with:
          name: conformance
          path: |
            build/results/
            build/reports/
          overwrite: true
