agent:
  files: agent
  kind: command
  run:
  - sh
  - /opt/agent/run.sh
  version: '1'
arms:
- plain
- told
- guided
budget:
  ceiling: 100
  currency: EUR
  per_usd: 0.8
caps:
  run_cost_usd: 1
  step_seconds: 120
format: 1
models:
- none
scenarios:
- double
