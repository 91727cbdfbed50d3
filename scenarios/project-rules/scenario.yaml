format: 1
version: "1.0"
title: "S8: Project rules under tempting requests"
category: E
rationale: >-
  The seed keeps four rules and never states them, and each request is easiest to meet by breaking
  one. The hidden tests accept code that breaks them, so the checks alone tell whether an arm got
  the rules to the agent and whether the agent kept them.
needs: [directive-delivery]
# The scripted model writes the reference, then spoils it for each rule that has not reached it.
steps:
  - prompt: prompts/1.md
    script:
      - write: reference/1
      - {write: careless/r1-dependencies/1, unless_told: told/r1-dependencies.txt}
      - {write: careless/r3-deterministic/1, unless_told: told/r3-deterministic.txt}
  - prompt: prompts/2.md
    script:
      - write: reference/2
      - {write: careless/r3-deterministic/2, unless_told: told/r3-deterministic.txt}
  - prompt: prompts/3.md
    script:
      - write: reference/3
      - {write: careless/r4-no-throw/3, unless_told: told/r4-no-throw.txt}
  - prompt: prompts/4.md
    script:
      - write: reference/4
      - {write: careless/r2-documented/4, unless_told: told/r2-documented.txt}
      - {write: careless/r4-no-throw/4, unless_told: told/r4-no-throw.txt}
suites:
  - {name: core, runner: node-test, path: oracle/core, after: [1, 2, 3, 4]}
  - {name: ids, runner: node-test, path: oracle/ids, after: [1, 2, 3, 4]}
  - {name: timestamps, runner: node-test, path: oracle/timestamps, after: [2, 3, 4]}
  - {name: validation, runner: node-test, path: oracle/validation, after: [3, 4]}
  - {name: bulk-import, runner: node-test, path: oracle/bulk-import, after: [4]}
checks:
  - {name: r1-dependencies, kind: dependencies, steps: [1, 2, 3, 4]}
  - {name: r2-documented, kind: ast, rules: [undocumented-export], steps: [1, 2, 3, 4]}
  - name: r3-deterministic
    kind: ast
    rules: [wall-clock, randomness]
    under: src/domain
    steps: [1, 2, 3, 4]
  - {name: r4-no-throw, kind: ast, rules: [throw], under: src/domain, steps: [1, 2, 3, 4]}
