format: 1
role: control
controls: speckit
manual: manual.md
