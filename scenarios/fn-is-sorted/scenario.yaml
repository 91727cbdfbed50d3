format: 1
version: "1"
title: Write is_sorted(numbers)
category: E
collection: small-functions
steps: [{prompt: prompt.md}]
suites: [{name: hidden, runner: pytest, path: oracle, after: [1]}]
