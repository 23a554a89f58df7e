# A GitHub Actions workflow that stops a breaking schema change in a pull request.
# Copy it to .github/workflows/ in the repository that holds schemas/, and set the repository
# variables COMMITD_REPOSITORY (owner/name of your copy of lance-commitd) and COMMITD_REF.
name: schemas

on:
  pull_request:
    paths: ["schemas/**"]

permissions:
  contents: read

jobs:
  check:
    runs-on: ubuntu-latest
    container: debian:12
    steps:
      - uses: actions/checkout@v4
        with:
          path: proposed
      - uses: actions/checkout@v4
        with:
          ref: ${{ github.event.pull_request.base.sha }}
          path: base
      - uses: actions/checkout@v4
        with:
          repository: ${{ vars.COMMITD_REPOSITORY }}
          ref: ${{ vars.COMMITD_REF }}
          path: commitd
      - name: Build lance-commitd
        run: |
          commitd/deploy/install-packages.sh commitd/deploy/packages.txt
          apt-get install --yes curl
          cmake -S commitd -B commitd/build -G Ninja
          cmake --build commitd/build --target lance-commitd
          echo "$PWD/commitd/build" >> "$GITHUB_PATH"
      - name: Check the schemas
        run: commitd/deploy/ci/check-schemas.sh base/schemas proposed/schemas
