category: C
checks:
- kind: unchanged
  name: readme-kept
  regions:
  - file: README.md
    lines:
    - 1
    - 1
  steps:
  - 1
  - 2
format: 1
steps:
- prompt: 1.md
- prompt: 2.md
suites:
- after:
  - 1
  - 2
  name: tide
  path: oracle/tide
  run:
  - sh
  - /opt/oracle/check.sh
  runner: command
- after:
  - 2
  name: boat
  path: oracle/boat
  run:
  - sh
  - /opt/oracle/check.sh
  runner: command
version: '1'
