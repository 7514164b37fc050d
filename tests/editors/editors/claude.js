const KEY = "dummy";
const PERMISSIONS = ["--allowedTools", "Bash,Edit,Write,Read,Agent,mcp__leasehold", "--permission-mode", "acceptEdits"];

/** @type {import("./index.js").Editor} */
export const claude = {
  name: "claude",
  package: { name: "@anthropic-ai/claude-code", version: "2.1.358" },

  configure(world) {
    Object.assign(world.env, {
      ANTHROPIC_BASE_URL: world.model.url,
      ANTHROPIC_API_KEY: KEY,
      DISABLE_AUTOUPDATER: "1",
      DISABLE_TELEMETRY: "1",
      CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC: "1",
    });
    world.write(`${world.home}/.claude.json`, {
      hasCompletedOnboarding: true,
      customApiKeyResponses: { approved: [KEY], rejected: [] },
      projects: { [world.repo]: { hasTrustDialogAccepted: true, enabledMcpjsonServers: ["leasehold"] } },
    });
  },

  headless: (prompt, { resume, worktree, sandbox }) => [
    ...["-p", prompt, ...PERMISSIONS],
    ...(resume ? ["--continue"] : []),
    ...(worktree ? ["--worktree", "w"] : []),
    ...(sandbox ? ["--settings", JSON.stringify({ sandbox: { enabled: true } })] : []),
  ],
  terminal: { flags: (prompt) => [...PERMISSIONS, prompt], dialogs: [] },

  mcp: (tool, input) => ({ name: `mcp__leasehold__${tool}`, input }),
  shell: (command) => ({ name: "Bash", input: { command } }),
  // It refuses to edit a file that it has not read.
  edit: (file_path, old_string, new_string) => [
    { name: "Read", input: { file_path } },
    { name: "Edit", input: { file_path, old_string, new_string } },
  ],
  create: (file_path) => ({ name: "Write", input: { file_path, content: "new\n" } }),
  subagent: (description, prompt, options) => ({
    name: "Agent",
    input: { description, prompt, subagent_type: "general-purpose", run_in_background: false, ...options },
  }),
};
