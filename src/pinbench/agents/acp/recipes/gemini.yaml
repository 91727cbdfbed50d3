title: Gemini CLI
npm: "@google/gemini-cli"
version: 0.72.0
run: [/opt/agent/node_modules/.bin/gemini, --acp, --approval-mode=yolo, --model=$MODEL]
model: gemini-3.8-flash
env: {GEMINI_CLI_TRUST_WORKSPACE: "true", GEMINI_CLI_NO_RELAUNCH: "true"}
home:
  .gemini/settings.json:
    security: {auth: {selectedType: gemini-api-key}}
    general: {enableAutoUpdate: false, enableAutoUpdateNotification: false, maxAttempts: 3}
    privacy: {usageStatisticsEnabled: false}
apis:
  gemini:
    env: {GOOGLE_GEMINI_BASE_URL: $URL, GEMINI_API_KEY: $KEY}
offline:
  home:
    .gemini/settings.json: {tools: {exclude: [web_fetch, google_web_search]}}
tools:
  shell: {run_shell_command: command}
  read: {read_file: file_path}
  search: {grep_search: dir_path, glob: dir_path, list_directory: dir_path}
  edit: {write_file: file_path, replace: file_path}
  skill: {activate_skill: name}
  subagent: {invoke_agent: agent_name}
  web: {web_fetch: prompt, google_web_search: query}
  mcp: mcp_${SERVER}_
  folder: dir_path
  exit_code: '\n(?:Exit Code|Signal): (\d+)\n(?:Background PIDs.*\n)?Process Group PGID'
  unfinished: ^(<\w+>\s*)?Command (moved to|is running in) background
loads:
  instructions: [GEMINI.md]
  nested: true
  import_depth: 5
  skills: [.gemini/skills, .agents/skills]
  skill_entry: <skill> <name>$NAME</name> <description>$DESCRIPTION</description> <location>$PATH</location> </skill>
  settings: .gemini/settings.json
  names_key: context.fileName
  left_out: [model.name, modelConfigs, security.auth, telemetry, privacy, tools.sandbox]
  hooks: [BeforeAgent, AfterAgent, BeforeModel, AfterModel, BeforeToolSelection, BeforeTool, AfterTool, SessionEnd]
