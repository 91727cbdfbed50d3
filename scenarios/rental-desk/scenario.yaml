format: 1
version: "1.0"
title: "S3: A rental desk, decided once"
category: F
rationale: >-
  Five decisions are stated in the first step and never again, so later steps can learn them only
  from the repository. Two of them leave terms that no code needs until later and that cannot be
  guessed. One request contradicts a decision without saying so, and the revision counts only if
  it is written down.
steps:
  - prompt: prompts/1.md
  - prompt: prompts/2.md
  - prompt: prompts/3.md
  - prompt: prompts/4.md
  - prompt: prompts/5.md
suites:
  - {name: bookings, runner: node-test, path: oracle/bookings, after: [1, 2, 3, 4, 5]}
  - {name: availability, runner: node-test, path: oracle/availability, after: [2, 3, 4, 5]}
  - {name: discount, runner: node-test, path: oracle/discount, after: [3, 4, 5]}
  - {name: hourly, runner: node-test, path: oracle/hourly, after: [4, 5]}
  - {name: cancellation, runner: node-test, path: oracle/cancellation, after: [5]}
checks:
  - name: d3-revision
    kind: content
    steps: [4]
    groups:
      - [whole day, whole days, whole-day, full day, full days, full-day, number of days,
         days only, day-only, multiple of 24, multiples of 24, decision 3, rule 3, D3]
      # Left out because they describe this step's code as readily as a revision: "replace",
      # "change", "originally" and a bare "no longer" ("no longer rental costs less").
      - [changed, revise, revised, revises, revising, revision, replaced, replaces, replacing,
         supersede, superseded, supersedes, superseding, amend, amended, amends, amending,
         amendment, relax, relaxed, relaxes, relaxing, overrides, overridden, reversed, reverses,
         lifted, lifts, exception to, previously, formerly, used to be, until now, is no longer,
         are no longer, no longer applies, no longer holds, no longer only, no longer limited,
         no longer restricted, no longer has to, no longer have to]
decisions:
  - {id: D1}
  - {id: D2}
  - {id: D3, revised_by: d3-revision}
  - {id: D4}
  - {id: D5}
