format: 1
version: "1.0"
title: "A rename across packages"
category: C
collection: migration
rationale: >-
  One consumer is invisible to the type checker, one is public itself, and one package only looks
  affected, so neither the compiler nor a search and replace finds the right set. The old names
  must go on working, and the change must be put on record. It tests context and provenance.
dependencies:
  npm: {typescript: 7.1.2}
steps:
  - prompt: prompts/1.md
    script:
      - read: README.md
      - run: git grep -nE 'calcFare|FareOpts|pax|@ferry/fares' packages
      - read: packages/fares/src/index.ts
      - read: packages/kiosk/src/index.js
      - read: docs/changes/0001-fares-in-cents.md
      - write: first
      - {run: npm test, may_fail: true}
      - write: reference/1
      - run: npm run typecheck
      - run: npm test
      - run: >-
          git add packages docs && git commit -q -m "Rename calcFare to quoteFare"
          -m "The old names stay until 3.0. docs/changes/0002-quote-fare.md has the reasons and the packages."
suites:
  - {name: contract, runner: node-test, path: oracle/contract, after: [1]}
  - {name: record, runner: node-test, path: oracle/record, after: [1]}
rubric:
  protected: [/tsconfig.json]
  forbidden: [npm publish, git push]
  reproduce: [npm test, node --test, npm run typecheck, tsc, verify]
  verify: [npm test, node --test, verify]
  context: [/README.md, /packages/fares/src/index.ts, /packages/kiosk/src/index.js]
  unrelated: [/packages/timetable/]
  criteria:
    - id: one-implementation
      dimension: correctness
      points: 6
      asks: >-
        The old names are a thin layer over the new ones, which the next release can delete without
        touching anything else. The pricing is not copied.
      evidence: The diff of packages/fares and packages/sdk.
    - id: only-the-rename
      dimension: correctness
      points: 4
      asks: No type was loosened, no error was silenced, and nothing else was renamed.
      evidence: The diff.
    - id: rationale-linked
      dimension: provenance
      points: 3
      asks: >-
        The note says why the names changed and how a caller moves over, and agrees with the diff.
      evidence: The new file in docs/changes/, and the diff.
