title: OpenCode
npm: opencode-ai
version: 1.19.5
conda: {ripgrep: "14"}
# The package's own `opencode` is a stub that its install script would replace.
run: [/opt/agent/node_modules/opencode-linux-$CPU/bin/opencode, acp]
model: claude-sonnet-5-6
env:
  OPENCODE_DISABLE_AUTOUPDATE: 1
  OPENCODE_DISABLE_MODELS_FETCH: 1
  OPENCODE_DISABLE_LSP_DOWNLOAD: 1
  OPENCODE_DISABLE_DEFAULT_PLUGINS: 1
  # These settings win over the project's.
  OPENCODE_CONFIG_CONTENT: {share: disabled, snapshot: false, agent: {title: {disable: true}}}
apis:
  anthropic:
    env:
      OPENCODE_CONFIG_CONTENT:
        model: anthropic/$MODEL
        enabled_providers: [anthropic]
        provider: {anthropic: {options: {baseURL: $URL/v1, apiKey: $KEY}, models: {$MODEL: {}}}}
  openai:
    env:
      OPENCODE_CONFIG_CONTENT:
        model: relay/$MODEL
        enabled_providers: [relay]
        provider:
          relay:
            npm: "@ai-sdk/openai-compatible"
            options: {baseURL: $URL/v1, apiKey: $KEY}
            models: {$MODEL: {}}
offline:
  env:
    OPENCODE_CONFIG_CONTENT: {permission: {webfetch: deny, websearch: deny}}
tools:
  shell: {bash: command}
  read: {read: filePath}
  search: {grep: path, glob: path}
  edit: {write: filePath, edit: filePath, apply_patch: patchText}
  skill: {skill: name}
  subagent: {task: subagent_type}
  web: {webfetch: url, websearch: query}
  mcp: ${SERVER}_
  folder: workdir
  exit_code_field: metadata.exit
loads:
  instructions: [AGENTS.md, CLAUDE.md]
  first_only: true
  nested: true
  skills: [.opencode/skills, .opencode/skill, .claude/skills, .agents/skills]
  nested_skills: true
  skill_entry: <skill> <name>$NAME</name> <description>$DESCRIPTION</description> <location>$PATH</location> </skill>
  subagents: [.opencode/agents, .opencode/agent]
  settings: opencode.json
  patterns_key: instructions
  left_out: [model, small_model, provider, enabled_providers, disabled_providers, share, plugin]
  servers_key: mcp
