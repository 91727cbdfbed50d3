# The real Codex on one scenario of pins/openspec.yaml, driven by the scripted model.
# It costs nothing, and its results are no evidence.
format: 1
agent:
  kind: codex
  version: 0.177.3
models: [scripted]
scenarios: [json-patch]
arms: [baseline, baseline-docs, openspec]
caps: {step_seconds: 1800, run_cost_usd: 10}
budget: {ceiling: 150}
