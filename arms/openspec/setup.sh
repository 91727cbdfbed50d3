#!/bin/sh
# OpenSpec's quick start, with the scenario's rules where its configuration asks for conventions.
set -eu

case $PINBENCH_AGENT in
  codex) tool=codex ;;
  *) tool=claude ;;
esac
openspec init --tools "$tool" --profile core --no-animation .

rules=$(find /opt/rules -type f | LC_ALL=C sort | while read -r rule; do cat "$rule"; printf '\n\n'; done | cat -s)
if [ "$(printf %s "$rules" | wc -c)" -gt 51200 ]; then
  echo "The rules are longer than the 50 KiB of context that OpenSpec reads." >&2
  exit 1
fi
if [ -n "$rules" ]; then
  if grep -q '^context:' openspec/config.yaml; then
    echo "The seed's openspec/config.yaml has a context already. Move the rules into it." >&2
    exit 1
  fi
  { printf '\ncontext: |2\n'; printf '%s\n' "$rules" | sed 's/^./  &/'; } >>openspec/config.yaml
fi
