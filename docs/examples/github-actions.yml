# .github/workflows/nightly.yml in a checkout of mpiaudit. Set Pages to serve the branch gh-pages.
# To accept a regression, run `mpiaudit history accept . CELL` in that branch, and push.
name: nightly
on:
  schedule: [{cron: "30 1 * * *"}]
  workflow_dispatch:
concurrency: nightly

jobs:
  plan:
    runs-on: ubuntu-24.04
    outputs:
      cells: ${{ steps.plan.outputs.cells }}
      night: ${{ steps.plan.outputs.night }}
    steps:
      - uses: actions/checkout@v4
      - run: pipx install .
      - id: plan
        run: |
          mpiaudit matrix variants/nightly.yaml --dry-run --json plan.json
          echo "cells=$(jq -c '[.cells[].cell]' plan.json)" >> "$GITHUB_OUTPUT"
          echo "night=$(date -u +%F).$GITHUB_RUN_NUMBER" >> "$GITHUB_OUTPUT"

  build:
    needs: plan
    runs-on: ubuntu-24.04
    strategy:
      fail-fast: false
      matrix:
        cell: ${{ fromJSON(needs.plan.outputs.cells) }}
    env:
      CELL: ${{ matrix.cell }}
      NIGHT: ${{ needs.plan.outputs.night }}
    steps:
      - uses: actions/checkout@v4
      - run: pipx install .
      - uses: actions/cache@v4
        with:
          path: |
            ~/.cache/mpiaudit/builds
            ~/.cache/mpiaudit/ccache
            ~/.cache/mpiaudit/sources
          key: mpiaudit-${{ matrix.cell }}@${{ github.run_id }}
          restore-keys: mpiaudit-${{ matrix.cell }}@
      # The report gives the verdict, since only it has the earlier nights.
      - run: mpiaudit matrix variants/nightly.yaml --night "$NIGHT" --only "$CELL"
        continue-on-error: true
      - run: mpiaudit cache prune builds ccache --older-than 7d
      - uses: actions/upload-artifact@v4
        with:
          name: site-${{ matrix.cell }}
          path: mpiaudit-out/nightly/site
          overwrite: true

  report:
    needs: build
    if: ${{ !cancelled() }}
    runs-on: ubuntu-24.04
    permissions:
      contents: write
    steps:
      - uses: actions/checkout@v4
      - run: pipx install .
      - uses: actions/download-artifact@v4
        with:
          pattern: site-*
          path: downloads
      - run: |
          if git ls-remote --exit-code origin gh-pages; then
            git fetch --depth 1 origin gh-pages
            git worktree add -B gh-pages public FETCH_HEAD
          else
            git worktree add --orphan -b gh-pages public
          fi
      - run: mpiaudit history merge downloads --into public
      - if: ${{ !cancelled() }}
        run: |
          mpiaudit history prune public --keep 14
          cd public
          touch .nojekyll
          git add --all
          git -c user.name=nightly -c user.email=nightly@example.org commit -m "Run $GITHUB_RUN_NUMBER"
          git push origin gh-pages
