#!/bin/sh
# Spec Kit's quick start, with the scenario's rules as the project's constitution.
set -eu

case $PINBENCH_AGENT in
  codex) integration=codex ;;
  *) integration=claude ;;
esac
# The agent's own program is not on the set-up's PATH, so the check for it is skipped.
specify init --here --force --non-interactive --integration "$integration" --script sh \
  --ignore-agent-tools

constitution=.specify/memory/constitution.md
# A constitution that the seed brought is kept. The blank form that `init` writes is not.
if cmp -s "$constitution" .specify/templates/constitution-template.md; then
  printf '# Constitution\n' >"$constitution"
fi
find /opt/rules -type f | LC_ALL=C sort | while IFS= read -r rule; do
  printf '\n%s\n' "$(cat "$rule")"
done >>"$constitution"
