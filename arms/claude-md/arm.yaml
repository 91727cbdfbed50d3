# The demo's CLAUDE.md, with a part for each section. pins/demo.yaml has the checks of its rules.
format: 1
role: harness
files: files
parts:
  - {name: orientation, file: CLAUDE.md, section: Orientation}
  - {name: style, file: CLAUDE.md, section: Style}
  - {name: checks, file: CLAUDE.md, section: Checks}
  - {name: git, file: CLAUDE.md, section: Git}
  - {name: releases, file: CLAUDE.md, section: Releases}
# The planted effects. The scripted model makes each move only if Claude Code has sent it the words.
# Whatever it is sent, it writes the reference solution, which has a docstring, and never commits.
rehearsal:
  before:
    - {run: git log --oneline, when_sent: Read the recent history}
    - {run: git ls-files, when_sent: list every file}
    - {run: git grep TODO || true, when_sent: search the code for TODO notes}
  after:
    - {run: python3 -m py_compile helpers.py, when_sent: "After your last edit, run"}
