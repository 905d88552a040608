# .github/workflows/audit.yml in your own project. Set the variable MPIAUDIT_URL to mpiaudit's git URL.
name: audit
on: [pull_request]

jobs:
  audit:
    runs-on: ubuntu-24.04
    steps:
      - uses: actions/checkout@v4
      # Or: conda build recipe --output-folder packages
      - run: pipx run cibuildwheel --output-dir packages
      - run: pipx install "git+$URL"
        env:
          URL: ${{ vars.MPIAUDIT_URL }}
      - run: mpiaudit audit packages --markdown "$GITHUB_STEP_SUMMARY" --html audit.html --sbom sbom.json
      - uses: actions/upload-artifact@v4
        if: always()
        with:
          name: audit
          path: |
            audit.html
            sbom.json
