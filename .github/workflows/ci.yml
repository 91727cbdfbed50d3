name: CI

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  tests:
    runs-on: ubuntu-24.04
    timeout-minutes: 40
    steps:
      - uses: actions/checkout@v6
        with:
          persist-credentials: false
      - name: Let bubblewrap use user namespaces
        run: sudo sysctl kernel.apparmor_restrict_unprivileged_userns=0
      - name: Lint, types, layers and tests
        # As root, it installs what the tests need and starts a Docker engine of its own.
        run: sudo .ci/run

  nix:
    runs-on: ubuntu-24.04
    timeout-minutes: 30
    steps:
      - uses: actions/checkout@v6
        with:
          persist-credentials: false
      - uses: cachix/install-nix-action@v31
      - name: Let bubblewrap use user namespaces
        run: sudo sysctl kernel.apparmor_restrict_unprivileged_userns=0
      - run: nix flake check --no-update-lock-file
      - name: Verify the stored execution
        working-directory: tests/stored
        run: nix develop -c doit verify
      - name: Run its campaign again on Nix's toolchain, and verify that
        working-directory: tests/stored
        # Its agent is a shell script, so nothing is spent.
        run: |
          nix develop -c doit campaign fresh=yes spend=yes
          nix develop -c doit verify
