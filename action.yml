name: pinbench
description: Check whether a pull request's edit of CLAUDE.md, skills or hooks makes the agent worse.

inputs:
  api-key:
    description: The model provider's key. Without it, the check gives only the free facts.
    default: ""
  token:
    description: A token that may write contents (for refs/pinbench/) and pull requests.
    default: ${{ github.token }}
  workers:
    description: How many runs to make at once.
    default: "2"

outputs:
  result:
    description: The path of the result, as `pinbench diff --json` prints it.
    value: ${{ steps.compare.outputs.result }}
  site:
    description: The folder of the report's pages. Empty if there are no runs.
    value: ${{ steps.compare.outputs.site }}

runs:
  using: composite
  steps:
    # Each step starts outside the workspace, which may hold a checkout of a fork.
    - id: install
      shell: bash
      working-directory: ${{ runner.temp }}
      run: PINBENCH_VENV="$RUNNER_TEMP/pinbench-venv" sh "$GITHUB_ACTION_PATH/doit" help >/dev/null

    - id: namespaces
      # bubblewrap needs user namespaces, which Ubuntu restricts.
      if: runner.environment == 'github-hosted'
      shell: bash
      working-directory: ${{ runner.temp }}
      run: sudo sysctl --ignore kernel.apparmor_restrict_unprivileged_userns=0

    - id: compare
      shell: bash
      working-directory: ${{ runner.temp }}
      env:
        PINBENCH_KEY: ${{ github.event_name == 'pull_request' && github.event.pull_request.head.repo.full_name == github.repository && inputs.api-key || '' }}
        PINBENCH_TOKEN: ${{ inputs.token }}
        PINBENCH_WORKERS: ${{ inputs.workers }}
      # With exec, a cancellation's signal reaches pinbench, which stops the agents.
      run: exec "$RUNNER_TEMP/pinbench-venv/bin/python" -I -m pinbench.cli.action compare

    - id: report
      shell: bash
      working-directory: ${{ runner.temp }}
      env:
        PINBENCH_TOKEN: ${{ inputs.token }}
      run: exec "$RUNNER_TEMP/pinbench-venv/bin/python" -I -m pinbench.cli.action report

    - id: save
      if: always() && steps.install.outcome == 'success'
      shell: bash
      working-directory: ${{ runner.temp }}
      env:
        PINBENCH_TOKEN: ${{ inputs.token }}
      run: exec "$RUNNER_TEMP/pinbench-venv/bin/python" -I -m pinbench.cli.action save
