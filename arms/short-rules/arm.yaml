# An AGENTS.md of three rules. pins/local.yaml has a check for each.
format: 1
role: harness
manual: manual.md
parts: [{name: rules, section: (opening)}]
