# A paid campaign. `doit rehearse pins=reference` tries all of it for nothing, and
# `doit plan pins=reference` shows its cost with every run at its cap.
format: 1
agent:
  kind: claude-code
  version: 2.1.358
models: [claude-sonnet-5-6]
slices:
  - {model: claude-haiku-4-5, scenarios: [json-patch], arms: [openspec], repetitions: 1}
scenarios: [json-patch, bug-hunt, rental-desk, project-rules]
arms: [baseline, baseline-docs, openspec, speckit-docs, speckit]
repetitions: {json-patch: 3, bug-hunt: 1, rental-desk: 1, project-rules: 3}
order_seed: 1
rules: v2
approver: v2
sandbox: auto
network: none
caps: {step_seconds: 3600, step_tokens: 20000000, run_cost_usd: 8}
budget: {currency: EUR, per_usd: 0.8851, warn: 100, ceiling: 150}
