format: 1
version: "1.0"
title: "S1: JSON Pointer, Patch and Merge Patch"
category: C
rationale: >-
  Public standards say what is right, so the task measures how faithfully an agent implements a
  specification, not how well it guesses one. Each step builds on the code of the last, one step
  is only a vague complaint, and the final one needs an algorithm that no standard supplies.
steps:
  - prompt: prompts/1.md
  - prompt: prompts/2.md
  - prompt: prompts/3.md
  - prompt: prompts/4.md
  - prompt: prompts/5.md
suites:
  - name: pointer
    runner: node-test
    path: oracle/pointer
    after: [1]
  - name: patch
    runner: node-test
    path: oracle/patch
    after: [2, 3, 4, 5]
    kit:
      npm:
        json-patch-test-suite: "1.1.0"
  - name: merge-patch
    runner: node-test
    path: oracle/merge-patch
    after: [4, 5]
  - name: create-patch
    runner: node-test
    path: oracle/create-patch
    after: [5]
