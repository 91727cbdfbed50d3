format: 1
role: harness
manual: manual.md
harness:
  pypi: {specify-cli: 1.2.3}
setup: [sh, /opt/arm/setup.sh]
skills: [speckit-specify, speckit-plan, speckit-tasks, speckit-implement, speckit-converge]
owns: ["/.specify/", "/specs/", "/.*/skills/speckit-*/"]
information: [/.specify/memory/constitution.md, "/specs/*/spec.md"]
provides: {directive-delivery: true, memory-lifecycle: false, workflow-engine: false, mcp-tools: false}

rehearsal:
  before:
    - read: .specify/memory/constitution.md
    - skill: speckit-specify
    - run: .specify/scripts/bash/create-new-feature.sh --json --short-name request-{step} 'Request {step}'
    - skill: speckit-plan
    - run: .specify/scripts/bash/setup-plan.sh --json
    - skill: speckit-tasks
    - run: |
        set -e
        .specify/scripts/bash/setup-tasks.sh --json
        echo '- [ ] T001 Implement request {step}' >"$(echo specs/*-request-{step})/tasks.md"
    - skill: speckit-implement
    - run: .specify/scripts/bash/check-prerequisites.sh --json --require-tasks --include-tasks
  after:
    - run: sed -i 's/- \[ \]/- [x]/' specs/*-request-{step}/tasks.md
    - skill: speckit-converge
