format: 1
role: control
controls: wingfoil
manual: manual.md
