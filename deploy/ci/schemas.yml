# A GitHub Actions workflow that plans a pull request's schemas against the daemon, comments with
# the plan, and applies them once they are merged. Copy it to .github/workflows/ in the repository
# that holds schemas/, and set these there:
#
#   variables  COMMITD_REPOSITORY (owner/name of your copy of lance-commitd), COMMITD_REF, COMMITD_URL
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
    container: debian:12
    environment: ${{ github.event_name == 'push' && 'schemas' || '' }}
    env:
      LANCE_COMMITD_URL: ${{ vars.COMMITD_URL }}
    steps:
      - uses: actions/checkout@v4
        with:
          path: proposed
      - uses: actions/checkout@v4
        with:
          repository: ${{ vars.COMMITD_REPOSITORY }}
          ref: ${{ vars.COMMITD_REF }}
          path: commitd
      - name: Build lance-commitd
        run: |
          commitd/deploy/install-packages.sh commitd/deploy/packages.txt
          apt-get install --yes gh
          cmake -S commitd -B commitd/build -G Ninja
          cmake --build commitd/build --target lance-commitd
          echo "$PWD/commitd/build" >> "$GITHUB_PATH"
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
