title: Copilot CLI
npm: "@github/copilot"
version: 1.0.102
run: [/opt/agent/node_modules/@github/copilot-linux-$CPU/copilot, --acp, --allow-all, --no-ask-user]
args: [--model=$MODEL, --additional-mcp-config=@$MCP_FILE]
model: claude-sonnet-5-6
# Offline, it needs no account, and neither sends telemetry nor updates itself.
env:
  COPILOT_OFFLINE: "true"
  COPILOT_AUTO_UPDATE: "false"
  COPILOT_ALLOW_ALL: "true"
  # It makes no call without certificates, even in plain HTTP.
  SSL_CERT_FILE: /opt/toolchain/ssl/cacert.pem
apis:
  anthropic:
    env:
      COPILOT_PROVIDER_TYPE: anthropic
      COPILOT_PROVIDER_BASE_URL: $URL
      COPILOT_PROVIDER_API_KEY: $KEY
  openai:
    env: {COPILOT_PROVIDER_BASE_URL: $URL/v1, COPILOT_PROVIDER_API_KEY: $KEY}
effort:
  args: [--reasoning-effort=$EFFORT]
error: '^Error: '
tools:
  shell: {bash: command}
  read: {view: path}
  search: {grep: paths, rg: paths, glob: paths}
  edit: {create: path, edit: path, apply_patch: input}
  skill: {skill: skill}
  subagent: {task: agent_type}
  web: {web_fetch: url, web_search: query}
  mcp: ${SERVER}-
  subagent_mark: agentId
  exit_code: '<shellId: \S+ completed with exit code (\d+)>'
  unfinished: '<command [^<>]*shellId: [^<>]*(>|$)'
loads:
  instructions: [AGENTS.md, CLAUDE.md, GEMINI.md, .github/copilot-instructions.md]
  import_depth: 10
  no_imports: [GEMINI.md]
  rules:
    - {folder: .github/instructions, ending: .instructions.md, scope: applyTo}
    - {folder: .claude/rules, scope: paths}
  skills: [.github/skills, .agents/skills, .claude/skills]
  nested_skills: true
  skill_entry: <skill> <name>$NAME</name> <description>$DESCRIPTION</description> <location>project</location> </skill>
  subagents: [.github/agents, .claude/agents]
  servers: .mcp.json
