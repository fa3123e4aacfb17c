# Copy to .github/workflows/. One job runs every case and keeps the reports, red or green.
name: conformance

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  conformance:
    runs-on: ubuntu-latest
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v5
      - uses: actions/setup-python@v6
        with:
          python-version: "3.12"
      - run: pip install nox

      # Arguments after -- go to `opconform run`: -- my_cases/ --backend lib:build/libmine.so
      - run: nox -s conformance

      - name: Show the summary on the job's page
        if: always()
        run: |
          if [ -f build/reports/summary.md ]; then
            cat build/reports/summary.md >> "$GITHUB_STEP_SUMMARY"
          fi
      - name: Keep the results and the reports
        if: always()
        uses: actions/upload-artifact@v6
        with:
          name: conformance
          path: |
            build/results/
            build/reports/
