const FLAGS = ["--model", "gemini-2.5-pro", "--yolo"];

/** @type {import("./index.js").Editor} */
export const gemini = {
  name: "gemini",
  package: { name: "@google/gemini-cli", version: "0.72.0" },

  configure(world) {
    Object.assign(world.env, { GOOGLE_GEMINI_BASE_URL: world.model.url, GEMINI_API_KEY: "dummy", GEMINI_CLI_NO_RELAUNCH: "true" });
    world.write(`${world.home}/.gemini/trustedFolders.json`, { [world.root]: "TRUST_FOLDER" });
    world.write(`${world.home}/.gemini/settings.json`, {
      security: { auth: { selectedType: "gemini-api-key" } },
      privacy: { usageStatisticsEnabled: false },
      telemetry: { enabled: false },
      general: { enableAutoUpdate: false, enableAutoUpdateNotification: false },
      experimental: { worktrees: true },
    });
  },

  headless: (prompt, { resume, worktree }) => [
    ...[...FLAGS, "--prompt", prompt],
    ...(resume ? ["--resume", "latest"] : []),
    ...(worktree ? ["--worktree", "w"] : []),
  ],
  terminal: { flags: (prompt) => [...FLAGS, "--prompt-interactive", prompt], dialogs: [] },

  mcp: (tool, input) => ({ name: `mcp_leasehold_${tool}`, input }),
  shell: (command) => ({ name: "run_shell_command", input: { command } }),
  edit: (file_path, old_string, new_string) => [{ name: "replace", input: { file_path, old_string, new_string, instruction: "Edit it." } }],
  create: (file_path) => ({ name: "write_file", input: { file_path, content: "new\n" } }),
};
