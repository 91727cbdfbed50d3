format: 1
information:
- /.guide/*.md
manual: manual.md
owns:
- /.guide/
role: harness
setup:
- sh
- /opt/arm/setup.sh
