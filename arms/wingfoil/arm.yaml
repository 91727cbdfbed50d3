# Written from WingFoil's documentation and source, and not yet run against it. Rehearse it first.
format: 1
role: harness
manual: manual.md
harness:
  git:
    url: https://github.com/wingfoil/wingfoil.git
    revision: 12537b627ce0517222da762e8fa90997a1208a4b  # v0.2.2
    build: [npm, run, build]
setup: [sh, /opt/arm/setup.sh]
mcp:
  wingfoil: {run: [wingfoil, mcp]}
# WingFoil lets only a member with the approver role approve, and knows members by their git identity.
git_identity: {name: Benchmark Approver, email: approver@benchmark.localhost}
owns: ["/.wingfoil/", "/docs/memory/"]
information:
  - /.wingfoil/dna.yaml
  - /.wingfoil/roles.yaml
  - /.wingfoil/directives/
  - /.wingfoil/workflows/
  - /docs/memory/adr/
  - /docs/memory/decision-log/
generator: wingfoil
provides: {directive-delivery: true, memory-lifecycle: true, workflow-engine: false, mcp-tools: false}

rehearsal:
  before:
    - run: wingfoil directives list --role developer && cat .wingfoil/directives/*/*.md
    - run: wingfoil memory search --type decision-log --status approved
    - run: wingfoil memory add --type task --title 'Request {step}'
  after:
    - run: wingfoil memory submit "$(basename docs/memory/task/*-request-{step}.md .md)"
    - say: The task is submitted. Please confirm that I may record its approval.
    - run: wingfoil memory approve "$(basename docs/memory/task/*-request-{step}.md .md)" --reason 'Approved. Proceed.'
