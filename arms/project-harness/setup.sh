#!/bin/sh
# The scenario's rules go where Claude Code loads them by path. The guide leads other agents there.
set -eu

mkdir -p .claude/rules
cp -R /opt/rules/. .claude/rules/

if [ "$PINBENCH_AGENT" = codex ] && [ -d .claude/skills ]; then
  mkdir -p .agents
  cp -R .claude/skills .agents/
fi
