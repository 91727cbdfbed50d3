format: 1
role: harness
manual: manual.md
harness:
  npm: {"@fission-ai/openspec": 1.13.2}
setup: [sh, /opt/arm/setup.sh]
env: {OPENSPEC_TELEMETRY: "0"}
skills: [openspec-propose, openspec-apply-change, openspec-archive-change]
owns: ["/openspec/", "/.*/skills/openspec-*/", "/.claude/commands/opsx/"]
information: [/openspec/config.yaml, "/openspec/specs/**/*.md"]
generator: openspec
provides: {directive-delivery: true, memory-lifecycle: false, workflow-engine: false, mcp-tools: false}

rehearsal:
  before:
    - read: openspec/config.yaml
    - skill: openspec-propose
    - run: |
        set -e
        openspec new change step-{step}
        [ {step} != 1 ] || openspec instructions proposal --change step-{step} --json
    - run: |
        set -e
        cd openspec/changes/step-{step}
        mkdir -p specs/step-{step}
        printf '%s\n' '## Why' 'The product owner asked for it in request {step}. This text is scripted.' \
          '' '## What Changes' '- The code does what request {step} asks.' >proposal.md
        printf '%s\n' '## ADDED Requirements' '### Requirement: Request {step}' \
          'The project SHALL do what request {step} asks.' '' '#### Scenario: It is used' \
          '- **WHEN** it is used as described' '- **THEN** it behaves as described' >specs/step-{step}/spec.md
        printf '%s\n' '## 1. Work' '- [ ] 1.1 Implement request {step}' >tasks.md
    - skill: openspec-apply-change
  after:
    - run: |
        set -e
        sed -i 's/- \[ \]/- [x]/' openspec/changes/step-{step}/tasks.md
        openspec archive step-{step} --yes
