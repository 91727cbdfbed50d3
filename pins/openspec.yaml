# The real Claude Code and the real OpenSpec, driven by the scripted model. It costs nothing, and
# its results are no evidence. For a paid campaign, name a real model under `models`.
format: 1
agent:
  kind: claude-code
  version: 2.1.358
models: [scripted]
scenarios: [json-patch, bug-hunt, rental-desk, project-rules]
arms: [baseline, baseline-docs, openspec]
repetitions: 1
order_seed: 1
rules: v2
approver: v2
sandbox: auto
network: none
caps: {step_seconds: 1800, step_tokens: 20000000, run_cost_usd: 10}
budget: {currency: USD, ceiling: 150}
