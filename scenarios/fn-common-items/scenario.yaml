format: 1
version: "1"
title: Write common_items(first, second)
category: E
collection: small-functions
steps: [{prompt: prompt.md}]
suites: [{name: hidden, runner: pytest, path: oracle, after: [1]}]
