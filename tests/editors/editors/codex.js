/**
 * The default model has one tool, which runs JavaScript that calls the others.
 * @param {string} tool
 * @param {object | string} input
 */
const script = (tool, input) => ({
  name: "functions.exec",
  input: `// @exec: {"yield_time_ms": 120000}\ntext(await tools.${tool}(${JSON.stringify(input)}))`,
});

/** @param {string} body */
export const patch = (body) => script("apply_patch", `*** Begin Patch\n${body}\n*** End Patch\n`);

/** @type {import("./index.js").Editor} */
export const codex = {
  name: "codex",
  package: { name: "@openai/codex", version: "0.177.3" },

  configure(world) {
    world.env.SCRIPTED_KEY = "dummy";
    world.write(
      `${world.home}/.codex/config.toml`,
      `model_provider = "scripted"
check_for_update_on_startup = false
analytics.enabled = false
feedback.enabled = false
features.daemon_updates = false
# The scratch home is in the temporary folder, and must be as read-only in the sandbox as a real one is.
sandbox_workspace_write.exclude_slash_tmp = true

[model_providers.scripted]
name = "scripted"
base_url = "${world.model.url}/v1"
env_key = "SCRIPTED_KEY"
wire_api = "responses"

[projects."${world.repo}"]
trust_level = "trusted"
`,
    );
  },

  headless: (prompt, { resume, worktree, sandbox }) => [
    ...["exec", "--dangerously-bypass-hook-trust", "--sandbox", sandbox ? "workspace-write" : "danger-full-access"],
    ...(sandbox === "online" ? ["--config", "sandbox_workspace_write.network_access=true"] : []),
    ...(worktree ? ["--worktree"] : []),
    ...(resume ? ["resume", "--last"] : []),
    prompt,
  ],
  // With no flag, the terminals share one daemon, as they do for a user.
  terminal: { flags: (prompt) => [prompt], dialogs: [{ shows: /Hooks need review/, keys: ["Down", "Enter"] }] },

  mcp: (tool, input) => script(`mcp__leasehold__${tool}`, input),
  shell: (cmd) => script("exec_command", { cmd, yield_time_ms: 30_000 }),
  edit: (file, before, after) => [patch(`*** Update File: ${file}\n@@\n-${before}\n${after.replace(/^/gm, "+")}`)],
  create: (file) => patch(`*** Add File: ${file}\n+new`),
  subagent: (task_name, message) => ({ name: "collaboration.spawn_agent", input: { task_name, message, fork_turns: "none" } }),
};
