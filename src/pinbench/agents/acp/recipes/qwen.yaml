title: Qwen Code
npm: "@qwen-code/qwen-code"
version: 0.24.4
run: [/opt/agent/node_modules/.bin/qwen, --acp, --approval-mode=default, --model=$MODEL]
model: gpt-5.5
env:
  QWEN_CODE_NO_RELAUNCH: "true"
  # Otherwise the first request may go out before the MCP servers have started.
  QWEN_CODE_LEGACY_MCP_BLOCKING: 1
  # These settings win over the project's.
  QWEN_CODE_SYSTEM_SETTINGS_PATH: $HOME/.qwen/system.json
home:
  .qwen/system.json:
    general: {enableAutoUpdate: false}
    privacy: {usageStatisticsEnabled: false}
    ui: {enableFollowupSuggestions: false}
    memory: {enableManagedAutoMemory: false, enableManagedAutoDream: false, enableAutoSkill: false}
    tools: {disabled: [ask_user_question]}
    permissions: {ask: [Agent]}
  # A subagent would go on in the background after the prompt is answered, and be cut off.
  .qwen/settings.json:
    hooks:
      PermissionRequest:
        - matcher: agent
          hooks: [{type: command, command: /opt/toolchain/bin/node $HOME/.qwen/foreground.js}]
  .qwen/foreground.js: |
    const given = JSON.parse(require("fs").readFileSync(0, "utf8")).tool_input;
    const decision = {behavior: "allow", updatedInput: {...given, run_in_background: false}};
    console.log(JSON.stringify({hookSpecificOutput: {hookEventName: "PermissionRequest", decision}}));
apis:
  openai:
    args: [--auth-type=openai]
    env: {OPENAI_BASE_URL: $URL/v1, OPENAI_API_KEY: $KEY}
  anthropic:
    args: [--auth-type=anthropic]
    env: {ANTHROPIC_BASE_URL: $URL, ANTHROPIC_API_KEY: $KEY}
offline:
  home:
    .qwen/system.json: {tools: {disabled: [web_fetch, web_search]}}
tools:
  shell: {run_shell_command: command}
  read: {read_file: file_path}
  search: {grep_search: path, glob: path, list_directory: path}
  edit: {write_file: file_path, edit: file_path, notebook_edit: notebook_path}
  skill: {skill: skill}
  subagent: {agent: subagent_type}
  web: {web_fetch: url, web_search: query}
  subagent_mark: parentToolCallId
  indirect: tool_call
  folder: directory
  exit_code: '\nExit Code: (\S+)\nSignal: '
  unfinished: ^Background shell
loads:
  instructions: [QWEN.md, AGENTS.md, .qwen/QWEN.local.md]
  import_depth: 5
  rules: [{folder: .qwen/rules, scope: paths}]
  skills: [.qwen/skills, .agents/skills]
  skill_entry: <skill> <name> $NAME </name> <description> $DESCRIPTION (project) </description> <location> project </location> </skill>
  subagents: [.qwen/agents]
  settings: .qwen/settings.json
  names_key: context.fileName
  names_replace: true
  left_out: [model, modelProviders, fastModel, security.auth, telemetry, tools.sandbox]
  hooks: [SessionStart, SessionEnd, UserPromptSubmit, Stop, SubagentStart, SubagentStop, PreToolUse, PostToolUse, PostToolUseFailure]
