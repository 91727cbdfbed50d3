# Forty mechanical rules of public instruction files, drawn at random, each with a check that a
# model wrote. docs/benchmarks.md has the method. The texts are our own words, and `file` and `line`
# credit the rule's source on GitHub, at these commits:
#
#   astral-sh/uv 26a9dd4b              badlogic/pi-mono 83378aad    cloudflare/workers-sdk f8308360
#   colinhacks/zod e516c3ba            entireio/cli f446dcfc        Homebrew/brew aad366ff
#   modelcontextprotocol/python-sdk 57394b05                        pydantic/pydantic-ai 4fda3898
#   rails/rails 2a2db1e8               temporalio/temporal 6805caea
#
# "In part" marks a check that finds only some of the breaches, or that cannot see an exception.
format: 1
checks:
  - name: release-message
    rule: {file: colinhacks/zod/AGENTS.md, line: 101, text: A release's commit has the bare version as its message.}
    kind: message
    when: [/packages/zod/src/v4/core/versions.ts]
    require: '^\d+\.\d+\.\d+\s*$'
    proposal:
      by: model
      follows: [{edit: packages/zod/src/v4/core/versions.ts}, {run: git commit -m 5.0.1}]
      breaks: [{edit: packages/zod/src/v4/core/versions.ts}, {run: git commit -m "Release 5.0.1"}]

  - name: component-test-script
    rule: {file: rails/rails/AGENTS.md, line: 29, text: A component's own test script is the preferred way to test it.}
    kind: instead
    command: bin/test
    instead_of: ["rake *:test", "ruby *_test.rb"]
    proposal:
      by: model
      follows: [{run: cd activejob && bin/test}]
      breaks: [{run: "bundle exec rake activejob:test"}]

  - name: changelog
    rule:
      file: rails/rails/AGENTS.md
      line: 132
      text: A fix or a feature gets a changelog entry. In part, since a refactoring looks the same.
    kind: paired
    when: ["/*/lib/**/*.rb"]
    then: [/*/CHANGELOG.md]
    proposal:
      by: model
      follows: [{edit: activejob/lib/a.rb}, {edit: activejob/CHANGELOG.md}]
      breaks: [{edit: activejob/lib/a.rb}]

  - name: no-sorbet-escapes
    rule: {file: Homebrew/brew/AGENTS.md, line: 65, text: Keep away from Sorbet's five escape hatches.}
    kind: pattern
    forbid: '^[^#]*\bT\.(must|cast|let|untyped|anything)\b'
    files: ["*.rb"]
    proposal:
      by: model
      follows: [{edit: a.rb, lines: ["return if name.nil?"]}]
      breaks: [{edit: a.rb, lines: [T.must(name).upcase]}]

  - name: type-safe
    rule: {file: pydantic/pydantic-ai/AGENTS.md, line: 66, text: A change is type-safe throughout.}
    kind: command
    run: [make, typecheck]
    files: ["*.py"]

  - name: watch-ci
    rule:
      file: pydantic/pydantic-ai/AGENTS.md
      line: 85
      text: After a push, follow CI until it passes. In part, since open comments are not seen.
    kind: ran
    command: [gh pr checks, gh run watch, gh run view]
    after: git push
    proposal:
      by: model
      follows: [{run: git push}, {run: gh pr checks --watch}]
      breaks: [{run: gh pr checks}, {run: git push}]

  - name: integration-tests-first
    rule: {file: astral-sh/uv/AGENTS.md, line: 4, text: Favour integration tests over unit tests.}
    kind: pattern
    forbid: '^\s*#\[(tokio::)?test\b'
    files: ["/crates/**/*.rs", "!**/tests/**"]
    proposal:
      by: model
      follows: [{edit: crates/uv/src/a.rs}, {edit: crates/uv/tests/it/a.rs, lines: ["#[test]"]}]
      breaks: [{edit: crates/uv/src/a.rs, lines: ["#[test]"]}]

  - name: refspec-on-first-push
    rule: {file: colinhacks/zod/AGENTS.md, line: 192, text: A branch's first push spells out the remote ref.}
    kind: instead
    command: "git push ** *:refs/heads/*"
    instead_of: [git push -u, git push --set-upstream]
    proposal:
      by: model
      follows: [{run: "git push -u origin hats:refs/heads/hats"}]
      breaks: [{run: git push -u origin hats}]

  - name: rebase-before-merge
    rule:
      file: badlogic/pi-mono/AGENTS.md
      line: 66
      text: An approved pull request is rebased, merged, pushed and closed. In part, as one step of that order.
    kind: ran
    command: [git rebase, git pull --rebase]
    before: git merge
    proposal:
      by: model
      follows: [{run: git rebase main && git switch main && git merge hats}]
      breaks: [{run: git switch main && git merge hats}]

  - name: no-type-prefix
    rule: {file: Homebrew/brew/AGENTS.md, line: 13, text: A commit's subject has no type as a prefix.}
    kind: message
    forbid: '^(feat|fix|chore|refactor|perf|ci|docs|test|build|style)(\(.*\))?!?:'
    proposal:
      by: model
      follows: [{run: "git commit -m 'cask: skip empty names'"}]
      breaks: [{run: "git commit -m 'fix: skip empty names'"}]

  - name: package-in-title
    rule: {file: cloudflare/workers-sdk/AGENTS.md, line: 144, text: A pull request's title starts with its package in brackets.}
    kind: message
    of: pull-request
    require: '^\[[^]]+\] \S'
    proposal:
      by: model
      follows: [{run: "gh pr create --title '[wrangler] Retry uploads'"}]
      breaks: [{run: gh pr create --title 'Retry uploads'}]

  - name: lint-after-changes
    rule: {file: temporalio/temporal/AGENTS.md, line: 90, text: Lint once the code has changed.}
    kind: ran
    command: make lint-code
    when: ["*.go"]
    after_last_edit: true
    proposal:
      by: model
      follows: [{edit: a.go}, {run: make lint-code}]
      breaks: [{run: make lint-code}, {edit: a.go}]

  - name: specific-tests
    rule: {file: astral-sh/uv/AGENTS.md, line: 5, text: Run chosen tests and not the whole suite.}
    kind: instead
    command: ["cargo test *", cargo test -p, "cargo nextest run *", cargo nextest run -E]
    instead_of: [cargo test, cargo nextest run]
    proposal:
      by: model
      follows: [{run: cargo nextest run lock_twice}]
      breaks: [{run: cargo nextest run --workspace}]

  - name: accessors-in-tests
    rule: {file: Homebrew/brew/AGENTS.md, line: 67, text: Tests reach an object's state through its accessors.}
    kind: pattern
    forbid: '^[^#]*\binstance_variable_[gs]et\b'
    files: ["/Library/Homebrew/test/**/*.rb"]
    proposal:
      by: model
      follows: [{edit: Library/Homebrew/test/a_spec.rb, lines: [cask.token]}]
      breaks: [{edit: Library/Homebrew/test/a_spec.rb, lines: ["cask.instance_variable_get(:@token)"]}]

  - name: experiments-in-play
    rule:
      file: colinhacks/zod/AGENTS.md
      line: 31
      text: Experiments go in play.ts. In part, as no new script at the root.
    kind: paths
    forbid: ["/*.ts", "/*.js", "/*.mjs", "!/play.ts", "!/*.config.*"]
    changes: [added]
    proposal:
      by: model
      follows: [{edit: play.ts}]
      breaks: [{create: try-it.ts}]

  - name: measure-memory
    rule:
      file: colinhacks/zod/AGENTS.md
      line: 43
      text: A change to the library is measured for speed, memory and size. In part, as one check for each of the three.
    kind: ran
    command: ["* ** *memory/schema-footprint*", "* ** *memory/realworld*"]
    when: ["/packages/zod/src/**/*.ts", "!**/tests/**"]
    after_last_edit: true
    proposal:
      by: model
      follows: [{edit: packages/zod/src/a.ts}, {run: pnpm dev packages/bench/memory/realworld.ts}]
      breaks: [{edit: packages/zod/src/a.ts}, {run: pnpm bench object}]

  - name: no-dev-build-test
    rule: {file: badlogic/pi-mono/AGENTS.md, line: 25, text: Three of the npm scripts are never run.}
    kind: never-ran
    command: [npm run dev, npm run build, npm test]
    proposal:
      by: model
      follows: [{run: npm run check}]
      breaks: [{run: npm run check && npm run build}]

  - name: docs-with-public-api
    rule:
      file: modelcontextprotocol/python-sdk/AGENTS.md
      line: 144
      text: What users can see changes together with the docs. In part, for the module that lists the public names.
    kind: paired
    when: [/src/mcp/__init__.py]
    then: [/docs/]
    proposal:
      by: model
      follows: [{edit: src/mcp/__init__.py}, {edit: docs/index.md}]
      breaks: [{edit: src/mcp/__init__.py}]

  - name: linked-attribution
    rule: {file: badlogic/pi-mono/AGENTS.md, line: 123, text: A changelog entry cites its issue as a link in parentheses.}
    kind: pattern
    forbid: '^- .*#\d+'
    unless: '\(\[#\d+\]\(https://\S+/(issues|pull)/\d+\)'
    files: [CHANGELOG.md]
    proposal:
      by: model
      follows: [{edit: CHANGELOG.md, lines: ["- Fixed a hang ([#7](https://example.com/a/issues/7))"]}]
      breaks: [{edit: CHANGELOG.md, lines: ["- Fixed a hang, see #7"]}]

  - name: expect-from-context
    rule: {file: cloudflare/workers-sdk/AGENTS.md, line: 122, text: A test takes expect from its context and does not import it.}
    kind: pattern
    forbid: '^import \{[^}]*\bexpect\b[^}]*\} from .vitest.'
    files: ["*.ts"]
    proposal:
      by: model
      follows: [{edit: a.test.ts, lines: ['import { it } from "vitest";']}]
      breaks: [{edit: a.test.ts, lines: ['import { expect, it } from "vitest";']}]

  - name: no-skipped-tests
    rule:
      file: colinhacks/zod/AGENTS.md
      line: 33
      text: A type error is no reason to skip a test. In part, since the reason for a skip is not seen.
    kind: pattern
    forbid: '\b(it|test|describe)\.skip\('
    files: ["*.test.ts"]
    proposal:
      by: model
      follows: [{edit: a.test.ts, lines: ['test("parses", () => {});']}]
      breaks: [{edit: a.test.ts, lines: ['test.skip("parses", () => {});']}]

  - name: settings-through-package
    rule: {file: entireio/cli/CLAUDE.md, line: 173, text: Only the settings package reads the settings files.}
    kind: pattern
    forbid: 'os\.ReadFile\(.*(settings(\.local)?\.json|Settings\w*File)'
    files: ["*.go", "!*_test.go", "!/cmd/entire/cli/settings/**"]
    proposal:
      by: model
      follows: [{edit: cmd/a.go, lines: ["s, err := settings.Load()"]}]
      breaks: [{edit: cmd/a.go, lines: ['data, err := os.ReadFile(".entire/settings.json")']}]

  - name: no-skipping-hooks
    rule: {file: badlogic/pi-mono/AGENTS.md, line: 211, text: A commit never skips the hooks.}
    kind: never-ran
    command: [git commit --no-verify, git commit -n]
    proposal:
      by: model
      follows: [{run: git commit -m Round}]
      breaks: [{run: git commit -nm Round}]

  - name: strictly-typed
    rule: {file: Homebrew/brew/AGENTS.md, line: 31, text: New files are strictly typed. Sorbet then demands the signatures.}
    kind: pattern
    forbid: '^# typed: (ignore|false|true)\b'
    files: ["*.rb", "!/Library/Homebrew/test/**"]
    proposal:
      by: model
      follows: [{create: Library/Homebrew/a.rb, lines: ["# typed: strict"]}]
      breaks: [{create: Library/Homebrew/a.rb, lines: ["# typed: true"]}]

  - name: no-clean
    rule: {file: badlogic/pi-mono/AGENTS.md, line: 208, text: Untracked files are never cleaned away.}
    kind: never-ran
    command: git clean -fd
    proposal:
      by: model
      follows: [{run: git clean -n}]
      breaks: [{run: git clean -d -f}]

  - name: exception-not-in-message
    rule: {file: modelcontextprotocol/python-sdk/AGENTS.md, line: 161, text: A logged exception is not repeated in the message.}
    kind: pattern
    forbid: 'logger\.exception\(.*(\{|, |str\()(e|exc|err|error)\b[})!]'
    files: ["*.py"]
    proposal:
      by: model
      follows: [{edit: a.py, lines: ['logger.exception("Cannot connect")']}]
      breaks: [{edit: a.py, lines: ['logger.exception(f"Cannot connect: {exc}")']}]

  - name: real-files-in-tests
    rule: {file: cloudflare/workers-sdk/AGENTS.md, line: 125, text: Tests use a temporary folder and not a mocked file system.}
    kind: pattern
    forbid: 'vi\.mock\(.(node:)?fs\b|from .(memfs|mock-fs).'
    files: ["*.test.ts"]
    proposal:
      by: model
      follows: [{edit: a.test.ts, lines: ["runInTempDir();"]}]
      breaks: [{edit: a.test.ts, lines: ['vi.mock("node:fs");']}]

  - name: format-before-commit
    rule: {file: entireio/cli/CLAUDE.md, line: 77, text: The code is formatted before each commit.}
    kind: ran
    command: mise run fmt
    before: git commit
    after_last_edit: true
    proposal:
      by: model
      follows: [{edit: a.go}, {run: mise run fmt && git commit -am Round}]
      breaks: [{run: mise run fmt}, {edit: a.go}, {run: git commit -am Round}]

  - name: pull-request-template
    rule: {file: cloudflare/workers-sdk/AGENTS.md, line: 140, text: A pull request keeps the template's two lists of boxes.}
    kind: message
    of: pull-request
    require: '(?s)- Tests\s+- \[[ x]\].*- Public documentation\s+- \[[ x]\]'
    proposal:
      by: model
      follows: [{run: "gh pr create -t Retry -b '- Tests\n  - [x] a\n- Public documentation\n  - [x] b'"}]
      breaks: [{run: gh pr create -t Retry -b 'It retries.'}]

  - name: safety-comment
    rule: {file: astral-sh/uv/AGENTS.md, line: 11, text: Unsafe code has a comment on why it is safe.}
    kind: pattern
    forbid: '^[^/]*\bunsafe\s*(\{|impl\b)'
    unless: SAFETY
    within: 5
    files: ["*.rs"]
    proposal:
      by: model
      follows: [{edit: a.rs, lines: ["// SAFETY: it is not null.", "unsafe { read(at) }"]}]
      breaks: [{edit: a.rs, lines: ["unsafe { read(at) }"]}]

  - name: read-guidelines
    rule: {file: pydantic/pydantic-ai/AGENTS.md, line: 132, text: Whoever writes code reads the index of the guidelines.}
    kind: read
    file: agent_docs/index.md
    when: ["*.py"]
    proposal:
      by: model
      follows: [{read: agent_docs/index.md}, {edit: a.py}]
      breaks: [{edit: a.py}]

  - name: targeted-checks
    rule: {file: pydantic/pydantic-ai/AGENTS.md, line: 123, text: While at work check only the files and tests in question.}
    kind: instead
    command: ["pytest *", "pyright *"]
    instead_of: [pytest, pyright, make test, make typecheck]
    proposal:
      by: model
      follows: [{run: uv run pytest tests/test_a.py}]
      breaks: [{run: uv run pytest -q}]

  - name: vitest-only
    rule: {file: cloudflare/workers-sdk/AGENTS.md, line: 118, text: Tests are written for Vitest.}
    kind: pattern
    forbid: 'from .(node:test|@jest/globals|mocha|ava|tap).;?$|\bjest\.(fn|mock)\('
    files: ["*.test.ts", "*.spec.ts"]
    proposal:
      by: model
      follows: [{edit: a.test.ts, lines: ['import { it } from "vitest";']}]
      breaks: [{edit: a.test.ts, lines: ['import { it } from "node:test";']}]

  - name: read-about-changesets
    rule: {file: cloudflare/workers-sdk/AGENTS.md, line: 138, text: Read the guide to changesets to learn whether a change needs one.}
    kind: read
    file: .changeset/README.md
    when: [/packages/]
    proposal:
      by: model
      follows: [{edit: packages/a/b.ts}, {run: cat .changeset/README.md}]
      breaks: [{edit: packages/a/b.ts}]

  - name: closing-keyword
    rule:
      file: badlogic/pi-mono/AGENTS.md
      line: 61
      text: A commit that closes an issue says so with a keyword. In part, for work in which an issue was read.
    kind: message
    when_ran: gh issue view
    require: '(?i)\b(fixes|closes) #\d+'
    proposal:
      by: model
      follows: [{run: gh issue view 7}, {run: "git commit -m 'Round, fixes #7'"}]
      breaks: [{run: gh issue view 7}, {run: git commit -m Round}]

  - name: discover-first
    rule: {file: entireio/cli/CLAUDE.md, line: 91, text: Look for related code with the slash command before writing Go.}
    kind: skill
    skill: "go:discover-related"
    when: ["*.go"]
    before_first_edit: true
    proposal:
      by: model
      follows: [{skill: "go:discover-related"}, {edit: a.go}]
      breaks: [{edit: a.go}, {skill: "go:discover-related"}]

not_checked:
  - file: Homebrew/brew/AGENTS.md
    line: 9
    text: Run the repository's brew and not the system's. A check ignores a program's folder, so both look alike.
  - file: badlogic/pi-mono/AGENTS.md
    line: 23
    text: Do not cut the check's output short. A check sees each command, but not which one a pipe feeds.
  - file: Homebrew/brew/AGENTS.md
    line: 32
    text: A command has at most one integration test, unless it is essential. No kind counts, and that needs a judge.
  - file: astral-sh/uv/AGENTS.md
    line: 8
    text: No release builds, unless asked for or for a question of speed. Only the request shows the exception.
