# A real model on this machine, with no key and at no cost. It writes 25 small Python functions, to
# learn which of an AGENTS.md's four rules it needs. docs/local-model.md has the result.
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
  - fn-is-palindrome
  - fn-word-count
  - fn-last-item
  - fn-sign
  - fn-positives
  - fn-longest-word
  - fn-spread
  - fn-invert
  - fn-factorial
  - fn-is-sorted
  - fn-dot-product
  - fn-percent
  - fn-common-items
arms: [tools-only, short-rules]
ablate: short-rules
trim: [no-print, standard-library]
margins: {M-Q1: 0.1}
# One check for each rule of arms/short-rules/manual.md.
checks:
  - name: docstring
    part: docstrings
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
    part: type-hints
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
  - {name: no-print, part: no-print, kind: pattern, files: [helpers.py], forbid: '^[^#>]*\bprint\('}
  - name: standard-library
    part: standard-library
    kind: command
    files: [helpers.py]
    run:
      - python3
      - -c
      - |
        import re, sys
        for number, line in enumerate(open("helpers.py"), 1):
            found = re.match(r"\s*(?:import (\w+)|from (\w+)\S* import )", line)
            if found and (name := found[1] or found[2]) not in sys.stdlib_module_names:
                raise SystemExit(f"helpers.py:{number}: {name} is not in the standard library")
caps: {step_seconds: 600, run_cost_usd: 1}
budget: {ceiling: 100}
