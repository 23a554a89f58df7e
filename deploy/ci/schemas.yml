# A GitHub Actions workflow that plans a pull request's schemas against the daemon, comments with
# the plan, and applies them once they are merged. Copy it to .github/workflows/ in the repository
# that holds schemas/, and set these there:
#
#   variables  COMMITD_URL, and COMMITD_WHEEL: the URL at which you keep the wheel that
#              deploy/build-wheel.sh made. End it with #sha256=DIGEST to have pip verify the file.
#   secrets    COMMITD_PLAN_TOKEN, which has the role dry_run, and in the environment "schemas"
#              COMMITD_APPLY_TOKEN, which has the role admin
#
# Limit that environment to the main branch, so that no pull request can read its token. Where the
# runners cannot reach the daemon, run check-schemas.sh on a checkout of each branch instead.
name: schemas

on:
  pull_request:
    paths: ["schemas/**"]
  push:
    branches: [main]
    paths: ["schemas/**"]

permissions:
  contents: read
  pull-requests: write

concurrency: schemas-${{ github.ref }}

jobs:
  schemas:
    runs-on: ubuntu-latest
    environment: ${{ github.event_name == 'push' && 'schemas' || '' }}
    env:
      LANCE_COMMITD_URL: ${{ vars.COMMITD_URL }}
    steps:
      - uses: actions/checkout@v4
        with:
          path: proposed
      - name: Install
        env:
          WHEEL: ${{ vars.COMMITD_WHEEL }}
        run: |
          python3 -m venv "$RUNNER_TEMP/commitd"
          "$RUNNER_TEMP/commitd/bin/pip" install --no-index "$WHEEL"
          echo "$RUNNER_TEMP/commitd/bin" >> "$GITHUB_PATH"
      - name: Plan
        if: github.event_name == 'pull_request'
        env:
          LANCE_COMMITD_TOKEN: ${{ secrets.COMMITD_PLAN_TOKEN }}
        run: |
          lance-commitd plan proposed/schemas --current-policies --markdown >plan.md || [ $? = 3 ]
      - name: Comment
        if: ${{ !cancelled() && github.event_name == 'pull_request' }}
        env:
          GH_TOKEN: ${{ github.token }}
          NUMBER: ${{ github.event.number }}
        run: |
          [ ! -s plan.md ] || gh pr comment "$NUMBER" --repo "$GITHUB_REPOSITORY" --body-file plan.md
      - name: Apply
        if: github.event_name == 'push'
        env:
          LANCE_COMMITD_TOKEN: ${{ secrets.COMMITD_APPLY_TOKEN }}
        run: lance-commitd apply proposed/schemas --message "commit $GITHUB_SHA"
