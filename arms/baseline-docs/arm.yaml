format: 1
role: control
controls: openspec
manual: manual.md
