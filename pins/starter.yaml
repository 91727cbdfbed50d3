# The three starter scenarios, with and without a small project harness. The model is scripted, so
# it costs nothing and is no evidence. For a paid campaign, name a real model under `models`.
format: 1
agent:
  kind: claude-code
  version: 2.1.358
models: [scripted]
scenarios: [persistence-regression, clipped-modal, package-migration]
arms: [tools-only, project-harness]
repetitions: 1
order_seed: 1
# Chromium is borrowed from the host. With Docker, name an `image` that has it.
sandbox: bubblewrap
network: none
caps: {step_seconds: 1800, step_tokens: 20000000, run_cost_usd: 5}
budget: {currency: USD, ceiling: 150}
