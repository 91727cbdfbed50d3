# An AGENTS.md of four rules. pins/local.yaml has a check for each.
format: 1
role: harness
manual: manual.md
parts:
  - {name: docstrings, section: (opening), items: [Give every function a docstring]}
  - {name: type-hints, section: (opening), items: [Give every function type hints]}
  - {name: no-print, section: (opening), items: [Never call print]}
  - {name: standard-library, section: (opening), items: [Import only]}
