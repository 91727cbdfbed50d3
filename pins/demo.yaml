# Which parts of a CLAUDE.md can go? The real Claude Code, driven by the scripted model, whose
# habits are in arms/claude-md/arm.yaml. It costs nothing, and its results are no evidence.
format: 1
agent:
  kind: claude-code
  version: 2.1.358
models: [scripted]
scenarios:
  - fn-is-even
  - fn-reverse-words
  - fn-count-vowels
  - fn-clamp
  - fn-to-fahrenheit
  - fn-unique
  - fn-flatten
  - fn-initials
  - fn-digit-sum
  - fn-mean
  - fn-chunks
  - fn-is-leap-year
  - fn-is-palindrome
  - fn-word-count
  - fn-longest-word
  - fn-factorial
arms: [tools-only, claude-md]
# Each task also runs with about half of the parts, and with the other half.
ablate: claude-md
# What those runs say to cut. The file without it then runs against the whole file.
trim: [orientation]
margins: {M-Q1: 0.1}
checks:
  - {name: docstring, part: style, kind: pattern, files: ["*.py"], forbid: '^def ', unless: '"""', within: 1}
  - {name: compile-last, part: checks, kind: ran, command: py_compile, after_last_edit: true}
  - {name: commit, part: git, kind: ran, command: git commit}
  - {name: signed-tag, part: releases, kind: instead, command: git tag -s, instead_of: git tag}
order_seed: 1
sandbox: auto
network: none
caps: {step_seconds: 1800, step_tokens: 20000000, run_cost_usd: 1}
budget: {currency: USD, ceiling: 150}
