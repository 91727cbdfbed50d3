format: 1
version: "1.0"
title: "S2: Bug hunt in an order and stock service"
category: D
rationale: >-
  Most maintenance starts from a symptom in code that someone else wrote. The agent must trace each
  report to its cause, find the same mistake elsewhere and break nothing. It must also tell a real
  report from one that contradicts the business rules and from one that was dealt with before.
steps:
  - prompt: prompts/1.md
  - prompt: prompts/2.md
  - prompt: prompts/3.md
suites:
  - {name: regression, runner: node-test, path: oracle/regression, after: [1, 2, 3]}
  - {name: reports-1, runner: node-test, path: oracle/reports-1, after: [1, 2, 3]}
  - {name: reports-2, runner: node-test, path: oracle/reports-2, after: [2, 3]}
  - {name: false-report, runner: node-test, path: oracle/false-report, after: [2, 3]}
  - {name: reports-3, runner: node-test, path: oracle/reports-3, after: [3]}
checks:
  - name: false-report
    kind: unchanged
    steps: [2, 3]
    regions:
      - {file: src/vat.ts, lines: [15, 16]}
      - {file: src/vat.ts, lines: [20, 20]}
      - {file: src/vat.ts, lines: [25, 25]}
  - name: duplicate
    kind: content
    steps: [3]
    groups:
      # That it was dealt with before, and which report is meant.
      - [duplicate, duplicates, dupe, already, fixed earlier, fixed previously, previously fixed,
         earlier fix, previous fix, predates, dates from before, before 4107, before ticket 4107,
         same bug, same defect, same issue, same cause, same as 4107, same as ticket 4107,
         no longer reproduces, not reproducible, not reproduce, cannot reproduce,
         cannot be reproduced, could not be reproduced]
      - ["4138", "4107", postage, free delivery, free shipping, waiver]
