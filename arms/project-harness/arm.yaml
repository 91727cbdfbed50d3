# What a team might check in: a guide, rules scoped by path, a skill and a verification script.
format: 1
role: harness
manual: manual.md
files: files
setup: [sh, /opt/arm/setup.sh]
skills: [change-with-evidence]
owns: [/.claude/rules/, "/.*/skills/change-with-evidence/", /bin/verify]
information: [/.claude/rules/*.md]
provides: {directive-delivery: true}

rehearsal:
  before:
    - run: find .claude/rules -type f -exec cat {} +
    - skill: change-with-evidence
  after:
    - run: bin/verify
