# A real model on this machine, with no key and at no cost: twelve small Python functions, written
# with and without a short AGENTS.md. docs/local-model.md says how to use another model.
format: 1
agent:
  kind: command
  version: "1"
  files: agents/one-shot
  run: [python3, /opt/agent/agent.py]
  env: {MAX_TOKENS: "300"}
models: [local:smollm2-360m]
local:
  smollm2-360m: {hub: HuggingFaceTB/SmolLM2-360M-Instruct}
scenarios:
  - fn-is-even
  - fn-reverse-words
  - fn-count-vowels
  - fn-clamp
  - fn-to-fahrenheit
  - fn-unique
  - fn-flatten
  - fn-initials
  - fn-digit-sum
  - fn-mean
  - fn-chunks
  - fn-is-leap-year
arms: [tools-only, short-rules]
# One check for each rule of arms/short-rules/manual.md.
checks:
  - name: docstring
    part: rules
    kind: command
    files: [helpers.py]
    run:
      - python3
      - -c
      - |
        import ast
        for node in ast.walk(ast.parse(open("helpers.py").read())):
            if isinstance(node, ast.FunctionDef) and not ast.get_docstring(node):
                raise SystemExit(f"helpers.py:{node.lineno}: {node.name} has no docstring")
  - name: type-hints
    part: rules
    kind: command
    files: [helpers.py]
    run:
      - python3
      - -c
      - |
        import ast
        for node in ast.walk(ast.parse(open("helpers.py").read())):
            if isinstance(node, ast.FunctionDef):
                if not (node.returns and all(each.annotation for each in node.args.args)):
                    raise SystemExit(f"helpers.py:{node.lineno}: {node.name} lacks a type hint")
  - {name: no-print, part: rules, kind: pattern, files: [helpers.py], forbid: '^[^#>]*\bprint\('}
caps: {step_seconds: 600, run_cost_usd: 1}
budget: {ceiling: 100}
